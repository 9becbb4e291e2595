"""What we use of Locust that it does not document: its runners' insides, and those of its page.

`Master` and `Worker` also override their runners' `handle_message`, and `Worker` its `connect_to_master`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flask import Flask, Response, current_app, request
from locust.runners import STATE_MISSING, STATE_STOPPED, MasterRunner, Runner
from locust.stats import update_stats_history
from locust.web import WebUI

_LIST = b"=[{title:`Total Requests per Second`"
_LONGER_LIST = b"=[...window.templateArgs.protocol_charts??[],{title:`Total Requests per Second`"


class PassiveMaster(MasterRunner):
    def start(self, *_: Any, **__: Any) -> None:
        """Locust starts and stops the test when workers come and go. Here only the harness does."""

    def stop(self, send_stop_to_client: bool = True) -> None:
        pass

    def check_stopped(self) -> None:
        pass

    def present(self, worker_id: str) -> bool:
        return worker_id in self.clients and self.clients[worker_id].state != STATE_MISSING

    def number_of(self, worker_id: str) -> int:
        return int(self.get_worker_index(worker_id)) + 1  # type: ignore[no-untyped-call]


def take_buttons(app: Flask, start: Callable[[], Response], stop: Callable[[], Response]) -> None:
    app.view_functions |= {"locust.swarm": start, "locust.stop": stop}


def is_front_page() -> bool:
    return request.endpoint == "locust.index"


def show_state(app: Flask, runner: Runner, state: str) -> None:
    runner.update_state(state)
    statistics: Any = app.view_functions["locust.request_stats"]
    statistics.clear_cache()  # a page that is told "stopped" never asks again


def set_charts(web_ui: WebUI, charts: Sequence[Mapping[str, Any]]) -> None:
    web_ui.template_args["protocol_charts"] = charts


def with_charts(response: Response, figures: Callable[[], Mapping[str, float]]) -> Response:
    """The page has no hook for more charts, so its script is served with ours put at the head of its list."""
    if response.status_code != 200:
        return response
    if request.endpoint == "locust.send_assets" and request.path.endswith(".js"):
        response.direct_passthrough = False
        response.set_data(response.get_data().replace(_LIST, _LONGER_LIST, 1))
    elif request.endpoint == "locust.request_stats":
        report = response.get_json()
        report["current_response_time_percentiles"] |= figures()  # the page keeps each as a series
        if report["state"] == STATE_STOPPED:  # the page shows its last answer for good
            for figures_now in (report, *report["stats"]):
                figures_now |= {"current_rps": 0, "current_fail_per_sec": 0}
        response.set_data(current_app.json.dumps(report))
    return response


def add_to_history(runner: Runner, figures: Mapping[str, float]) -> None:
    update_stats_history(runner)
    latest = runner.stats.history[-1]
    latest |= {key: [latest["time"], figure] for key, figure in figures.items()}
