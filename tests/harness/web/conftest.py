import json
import signal
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

from tests.harness.load.background import background
from tests.support.running import urls


class Page:
    """A running `indoubt ui`, as a script sees it."""

    def __init__(self, run, folder):
        self.run = run
        self.folder = folder
        self.port = int(run.says(r"Open http://127.0.0.1:(\d+) ")[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def ask(self, method, path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=300)
        try:
            connection.request(method, path, body, {key.replace("_", "-"): v for key, v in headers.items()})
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def swarm(self, **fields):
        return self.ask("POST", "/swarm", urlencode(fields), Content_Type="application/x-www-form-urlencoded")

    def fault(self, **table):
        return self.ask("POST", "/indoubt/faults", json.dumps(table), Content_Type="application/json")

    def state(self):
        return self.ask("GET", "/indoubt/state")[1]

    def until(self, holds):
        return self.run.until(lambda: holds(state := self.state()) and state)


@pytest.fixture(scope="session")
def served(servers, tmp_path_factory):
    """It starts the servers that the page will break. One is named; the log stands for a user's own."""
    folder = tmp_path_factory.mktemp("ui")
    words = ["ui", "--port", 0, "--out", folder / "out"]
    env = urls({"log": servers["log"]})
    sets = ["load.warmup=0.5s", "load.rate=5", 'server.east-db={ engine = "postgres", stores = ["east"] }']
    with background(folder / "ui.log", *words, env=env, sets=sets) as run:
        yield Page(run, folder / "out")
        run.process.send_signal(signal.SIGINT)
        assert run.wait() == 0, run.output


@pytest.fixture
def ui(served):
    yield served
    served.ask("POST", "/stop")
