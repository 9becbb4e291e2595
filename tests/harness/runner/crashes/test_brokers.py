"""An application's broker as an outside store: crashes, and what is refused."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.running import indoubt, urls

SENDER = [sys.executable, str(Path(__file__).parents[3] / "support/sender.py")]
STORES = 'store.db.engine = "postgres"\nsettle.timeout = "600ms"\n'
SYSTEM = f"""
[system.NAME]
prepare = [{json.dumps([*SENDER, "migrate"])}]
start = {json.dumps([*SENDER, "serve"])}
quiet = "500ms"
operation = [{{ name = "order", request = {{ post = "/NAME" }} }}]
"""
WORKLOAD = """
store.db = { engine = "postgres", setup = "CREATE TABLE orders (id text)" }
store.queue.engine = "rabbitmq"
step = [{ name = "order", store = "db", do = "INSERT INTO orders VALUES (:op_id)" }]
"""


def scenario(folder, keys, *systems):
    tables = (SYSTEM.replace("NAME", name) for name in systems)
    (folder / "s.toml").write_text(keys + "\n" + "".join(tables))
    return folder / "s.toml"


def ends(done):
    return {
        (trial["protocol"], trial["settings"]["point"]): (
            trial["verdict"],
            *(f"{each['table']} {each['kind']}" for each in trial["differences"]),
        )
        for trial in done.trials
    }


def test_a_lost_message_and_a_ghost_are_seen_in_a_queue(servers, tmp_path):
    """Fault-free runs leave messages too, and each fresh start needs the queue that prepare declares."""
    path = scenario(tmp_path, STORES + 'store.queue.engine = "rabbitmq"', "after", "before")
    done = indoubt("crash", path, out=tmp_path / "run", env=urls(servers))
    assert done.status == 1, done.output
    assert ends(done) == {
        ("after", "before-commit:db"): ("consistent",),
        ("after", "after-commit:db"): ("violated", "queue.mail missing"),
        ("before", "before-commit:db"): ("violated", "orders missing"),
        ("before", "after-commit:db"): ("consistent",),
    }
    said = " ".join(done.output.split())
    assert "queue.mail has 1 message fewer" in said
    assert "it changed orders and nothing came to queue.mail, as when a message is lost" in said
    assert "it never changed orders, yet work came to queue.mail, as when a message is sent before" in said


def test_a_store_that_is_never_connected_to_is_named(servers, tmp_path):
    keys = 'store.queue = { engine = "redis", password = false }\nstore.events.engine = "mqtt"'
    done = indoubt(
        "crash", scenario(tmp_path, STORES + keys, "after"), out=tmp_path / "run", env=urls(servers)
    )
    assert {trial["verdict"] for trial in done.trials} == {"inconclusive"}, done.output
    assert {trial["why"].partition(":")[0] for trial in done.trials} == {'it never connected to "events"'}


@pytest.mark.parametrize(
    ("keys", "words", "error"),
    [
        (
            'store.q = { engine = "rabbitmq", setup = "x" }',
            [],
            "store.q.setup: a rabbitmq store begins empty",
        ),
        (
            'store.q = { engine = "mqtt", password = "hunter22" }',
            [],
            "store.q.password: must be true or false",
        ),
        ('store.q.engine = "rabitmq"', [], "did you mean"),
        ('store.q.engine = "rabbitmq"\nserver.q-server.rtt = "1ms"', [], 'is the server of "q"'),
        ('store.q.engine = "redis"', ["--server", "q-server=redis://127.0.0.1"], "give q-server no URL"),
        ('store.q.engine = "redis"\nsweep."store.q.engine" = ["redis", "mqtt"]', [], "make a run for each"),
        ('store.q.engine = "redis"\nfault = [{ kind = "kill", target = "q", at = 1 }]', [], "named q-server"),
    ],
)
def test_a_wrong_store_is_refused(keys, words, error, tmp_path):
    done = indoubt("crash", scenario(tmp_path, STORES + keys, "after"), *words, out=tmp_path / "run")
    assert (done.status, error in " ".join(done.output.split())) == (2, True), done.output
    assert "hunter22" not in done.output


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("", "", "only a service of your own can use a rabbitmq store, and 2pc is built in"),
        ('store = "db"', 'store = "queue"', '"queue" is a rabbitmq store, which only a service'),
        ("step =", 'invariant = [{ name = "i", empty.queue = "SELECT 1" }]\nstep =', "empty.queue: "),
    ],
)
def test_no_step_or_protocol_can_use_a_broker(old, new, error, tmp_path):
    (tmp_path / "w.toml").write_text(WORKLOAD.replace(old, new) if old else WORKLOAD)
    done = indoubt("run", scenario(tmp_path, 'workload = "w.toml"'), out=tmp_path / "run")
    assert (done.status, error in " ".join(done.output.split())) == (2, True), done.output
