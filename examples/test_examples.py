"""Each example is consistent at every point, and is caught without the part that makes it so."""

import shutil
from pathlib import Path

import pytest

from tests.support.running import indoubt, points

HERE = Path(__file__).parent
SIDES = ("before", "after")
STORES = ("ledger", "wallets")
COMMITS = {f"{side}-commit:{store}" for side in SIDES for store in STORES}
SAGA_POINTS = {*COMMITS, "before-commit:ledger:2", "after-commit:ledger:2"}
XA_POINTS = {
    f"{side}-{verb}:{store}"
    for side in SIDES
    for verb in ("prepare", "commit", "rollback")
    for store in STORES
}


def crash(folder, out, *only, sets=()):
    words = ["--protocol", folder.name, *points(*only)]
    return indoubt("crash", folder / "scenario.toml", *words, out=out, sets=sets)


def count(done, violation):
    return sum(trial["violations"][violation] for trial in done.trials)


def changed(name, file, changes, tmp_path):
    folder = tmp_path / name
    folder.mkdir()
    shutil.copy(HERE / "payments.toml", tmp_path)
    for path in (HERE / name).iterdir():
        (folder / path.name).symlink_to(path)
    source = (folder / file).read_text()
    for old, new in changes.items():
        assert source.count(old) == 1
        source = source.replace(old, new)
    (folder / file).unlink()
    (folder / file).write_text(source)
    return folder


@pytest.mark.parametrize(
    ("name", "expected"),
    [("bitronix", XA_POINTS), ("node", SAGA_POINTS), ("temporal", SAGA_POINTS)],
    ids=["bitronix", "node", "temporal"],
)
def test_it_is_consistent_at_every_point(name, expected, tmp_path):
    done = crash(HERE / name, tmp_path)
    assert done.status == 0, done.output
    assert expected <= {trial["settings"]["point"] for trial in done.trials}
    assert {trial["verdict"] for trial in done.trials} == {"consistent"}


@pytest.mark.parametrize("name", ["node", "temporal"])
def test_it_is_consistent_under_load(name, tmp_path):
    done = indoubt("run", HERE / name / "scenario.toml", "--protocol", name, out=tmp_path)
    assert (done.status, done.verdicts) == (0, {name: "consistent"}), done.output


def test_oscar_is_caught_as_it_is_shipped(tmp_path):
    done = crash(HERE / "oscar", tmp_path)
    assert done.status == 1, done.output
    assert {"basket_basket", "order_line"} <= {d["table"] for t in done.trials for d in t["differences"]}


def test_oscar_is_consistent_with_atomic_requests(tmp_path):
    done = crash(HERE / "oscar", tmp_path, sets=["system.oscar.env.ATOMIC_REQUESTS=true"])
    assert (done.status, {trial["verdict"] for trial in done.trials}) == (0, {"consistent"}), done.output


@pytest.mark.parametrize("broker", ["rabbitmq", "redis"])
def test_celery_needs_an_outbox(broker, tmp_path):
    done = indoubt(
        "crash", HERE / "celery/scenario.toml", out=tmp_path, sets=[f"store.queue.engine={broker}"]
    )
    wrong = {(t["protocol"], d["table"], d["kind"]) for t in done.trials for d in t["differences"]}
    assert done.status == 1, done.output
    assert {("sends-after", "parcels", "missing"), ("sends-before", "orders", "missing")} <= wrong
    assert ("sends-after", "parcels", "extra") in wrong  # a task that is delivered again
    assert [trial["verdict"] for trial in done.trials if trial["protocol"] == "outbox"] == ["consistent"] * 6


def test_bitronix_is_caught_without_its_journal(tmp_path):
    forgetful = """["sh", "-c", 'rm -f "$INDOUBT_STATE_DIR"/*.tlog; exec "$@"', "sh", "java","""
    folder = changed("bitronix", "scenario.toml", {'["java",': forgetful}, tmp_path)
    done = crash(folder, tmp_path / "run", "half-done", sets=["settle.timeout=5s"])
    assert done.status == 1, done.output
    assert count(done, "partial") >= 1


def test_bitronix_is_compared_with_the_built_in_protocols(tmp_path):
    done = indoubt("run", HERE / "bitronix/scenario.toml", out=tmp_path)
    assert done.verdicts == dict.fromkeys(("bitronix", "2pc", "saga"), "consistent"), done.output
    for name in ("bitronix", "2pc"):
        assert done.of(name)["in_doubt_ms"]["max"] >= 3000  # the coordinator is down for that long
    assert done.of("saga")["in_doubt_ms"] is None


@pytest.mark.parametrize(
    ("name", "file", "changes"),
    [
        ("node", "payments.mjs", {"if (!added.affectedRows)": "if (false)"}),
        (
            "temporal",
            "payments.py",
            {'f"{payment.op_id}/{step}"': 'f"{payment.op_id}/{os.urandom(8).hex()}"'},
        ),
    ],
    ids=["node", "temporal"],
)
def test_it_is_caught_without_its_idempotency_check(name, file, changes, tmp_path):
    done = crash(changed(name, file, changes, tmp_path), tmp_path / "run", "after-commit:wallets")
    assert done.status == 1, done.output
    assert count(done, "duplicate") >= 1
