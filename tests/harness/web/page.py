"""A running `indoubt ui`, as a script sees it."""

import json
from http.client import HTTPConnection
from urllib.parse import urlencode


class Page:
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

    def until_phases(self, number, *phases):
        """Until that fault is in these phases, one for each design."""
        return self.until(lambda state: phases_of(state, number) == list(phases))

    def saved(self, name):
        """A file of the last test."""
        return self.folder / f"test-{self.state()['test']}" / name


def phases_of(state, number):
    return [each["phase"] for each in state["faults"][number]["protocols"].values()]
