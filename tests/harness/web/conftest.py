import json
import signal
import sys
from pathlib import Path

import pytest

from tests.harness.load.background import background
from tests.harness.web.page import Page
from tests.support.running import urls

ROOT = Path(__file__).parents[3]
SCENARIO = f"""
workload = "transfer"
protocols = ["2pc", "saga"]
load = {{ rate = 5, warmup = 0 }}
design."Saga, <i>direct" = {{ protocol = "saga-direct", coordinators = 2 }}
system.mine.start = {json.dumps([sys.executable, str(ROOT / "tests/support/service.py"), "xa"])}
system.mine.quiet = "100ms"

[[case]]
name = "plain"

[[case]]
name = "named"
server.east-db = {{ engine = "postgres", stores = ["east"] }}

[[case]]
name = "lagging"
protocols = ["2pc"]
server.postgres.replica = {{ mode = "async", lag = "100ms" }}

[[case]]
name = "service"
workload = "{ROOT}/examples/payments.toml"
protocols = ["mine"]
settle.timeout = "500ms"
server.postgres.replica.mode = "sync"
"""


@pytest.fixture(scope="session")
def served(servers, tmp_path_factory):
    """It starts the servers that the page will break. The log and the broker stand for a user's own."""
    folder = tmp_path_factory.mktemp("ui")
    (folder / "s.toml").write_text(SCENARIO)
    words = ["ui", folder / "s.toml", "--port", 0, "--out", folder / "out"]
    with background(folder / "ui.log", *words, env=urls({n: servers[n] for n in ("log", "broker")})) as run:
        yield Page(run, folder / "out")
        run.process.send_signal(signal.SIGINT)
        assert run.wait() == 0, run.output


@pytest.fixture
def ui(served):
    yield served
    served.ask("POST", "/stop")
