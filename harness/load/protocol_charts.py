"""A chart for each protocol in Locust's own Charts tab, where Locust has only totals."""

from collections.abc import Sequence
from typing import NoReturn

import gevent
from flask import Flask
from locust.runners import STATE_RUNNING, Runner
from locust.web import WebUI

from harness.load import internals

HISTORY_S = 2.0

_LINES = {"committed": ["committed"], "rejected": ["rejected"], "failed": ["aborted", "unknown"]}
_COLOURS = ["#00ca5a", "#0099ff", "#ff6d6d"]


class ProtocolCharts:
    def __init__(self, app: Flask, web_ui: WebUI, runner: Runner) -> None:
        self._web_ui = web_ui
        self._runner = runner
        self._protocols: Sequence[str] = ()
        app.after_request(lambda response: internals.with_charts(response, self._rates))
        gevent.spawn(self._keep_history)

    def show(self, protocols: Sequence[str]) -> None:
        self._protocols = protocols
        charts = [
            {
                "title": f"{protocol}: answers a second",
                "lines": [{"name": line, "key": f"{line}{n}"} for line in _LINES],
                "colors": _COLOURS,
            }
            for n, protocol in enumerate(protocols)
        ]
        internals.set_charts(self._web_ui, charts)

    def _rates(self) -> dict[str, float]:
        entries = self._runner.stats.entries
        return {
            f"{line}{n}": round(
                sum(entries[name, protocol].current_rps for name in names if (name, protocol) in entries), 1
            )
            for n, protocol in enumerate(self._protocols)
            for line, names in _LINES.items()
        }

    def _keep_history(self) -> NoReturn:
        """For a page that is loaded later."""
        while True:
            gevent.sleep(HISTORY_S)
            if self._runner.state == STATE_RUNNING:
                internals.add_to_history(self._runner, self._rates())
