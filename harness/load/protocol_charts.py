"""A chart for each protocol in Locust's own Charts tab, where Locust has only totals.

Its page has no hook for more charts, so its script is served with ours put at the head of its list.
"""

from collections.abc import Sequence
from typing import NoReturn

import gevent
from flask import Flask, Response, current_app, request
from locust.runners import STATE_RUNNING, Runner
from locust.stats import update_stats_history
from locust.web import WebUI

HISTORY_S = 2.0

_LIST = b"=[{title:`Total Requests per Second`"
_LONGER_LIST = b"=[...window.templateArgs.protocol_charts??[],{title:`Total Requests per Second`"
_LINES = {"committed": ["committed"], "rejected": ["rejected"], "failed": ["aborted", "unknown"]}
_COLOURS = ["#00ca5a", "#0099ff", "#ff6d6d"]


class ProtocolCharts:
    def __init__(self, app: Flask, web_ui: WebUI, runner: Runner) -> None:
        self._web_ui = web_ui
        self._runner = runner
        self._protocols: Sequence[str] = ()
        app.after_request(self._extend)
        gevent.spawn(self._keep_history)

    def show(self, protocols: Sequence[str]) -> None:
        self._protocols = protocols
        self._web_ui.template_args["protocol_charts"] = [
            {
                "title": f"{protocol}: answers a second",
                "lines": [{"name": line, "key": f"{line}{n}"} for line in _LINES],
                "colors": _COLOURS,
            }
            for n, protocol in enumerate(protocols)
        ]

    def _rates(self) -> dict[str, float]:
        entries = self._runner.stats.entries
        return {
            f"{line}{n}": round(
                sum(entries[name, protocol].current_rps for name in names if (name, protocol) in entries), 1
            )
            for n, protocol in enumerate(self._protocols)
            for line, names in _LINES.items()
        }

    def _extend(self, response: Response) -> Response:
        if response.status_code != 200:
            return response
        if request.endpoint == "locust.send_assets" and request.path.endswith(".js"):
            response.direct_passthrough = False
            response.set_data(response.get_data().replace(_LIST, _LONGER_LIST, 1))
        elif request.endpoint == "locust.request_stats":
            report = response.get_json()
            report["current_response_time_percentiles"] |= self._rates()  # the page keeps each as a series
            response.set_data(current_app.json.dumps(report))
        return response

    def _keep_history(self) -> NoReturn:
        """For a page that is loaded later."""
        while True:
            gevent.sleep(HISTORY_S)
            if self._runner.state == STATE_RUNNING:
                update_stats_history(self._runner)
                latest = self._runner.stats.history[-1]
                latest |= {key: [latest["time"], rate] for key, rate in self._rates().items()}
