"""Locust's web UI with our panel in it. The harness does the work; these routes pass requests on to it."""

import json
import re
import socket
from functools import partial
from pathlib import Path
from typing import Any

import gevent
from flask import Flask, Response, abort, jsonify, request, send_file
from locust.runners import STATE_RUNNING, STATE_STOPPED, Runner
from werkzeug.exceptions import HTTPException

from harness.load import internals
from harness.load.protocol_charts import ProtocolCharts

MAX_REQUEST_BYTES = 16_384

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?", re.IGNORECASE)  # a tunnel has any port
_STATIC = Path(__file__).parent / "static"
_PANEL = (
    '<link rel="stylesheet" href="indoubt/static/panel.css">'
    '<script type="module" src="indoubt/static/panel.js"></script>'
)


def serve(runner: Runner, port: int, harness: Path) -> None:
    web_ui = runner.environment.create_web_ui("127.0.0.1", port, delayed_start=True)
    app = web_ui.app
    assert app
    app.debug = False
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.before_request(_refuse_strangers)
    app.after_request(_add_panel)
    app.register_error_handler(HTTPException, lambda error: _reply(error.code, error.description))
    _Routes(app, runner, harness, ProtocolCharts(app, web_ui, runner))
    web_ui.start()  # type: ignore[no-untyped-call]
    while not (web_ui.server and web_ui.server.started):
        assert web_ui.greenlet is not None
        if web_ui.greenlet.dead:
            raise SystemExit(f"cannot listen on port {port}")
        gevent.sleep(0.01)


def _refuse_strangers() -> Response | None:
    """Any site that the user visits can send requests to loopback, or point its own name there."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _LOOPBACK.fullmatch(host):
        return _reply(403, "this page answers only as localhost or 127.0.0.1")
    if origin is not None and origin.lower() != f"http://{host.lower()}":
        return _reply(403, "this page answers no other site")
    return None


def _add_panel(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
    if internals.is_front_page() and response.status_code == 200:
        template = (_STATIC / "panel.html").read_text(encoding="utf-8")
        page = response.get_data(as_text=True).replace("</head>", f"{_PANEL}</head>", 1)
        response.set_data(page.replace("<body>", f"<body>{template}", 1))
    return response


def _reply(status: int, message: str) -> Response:
    response = jsonify(success=status == 200, message=message)
    response.status_code = status
    return response


class _Routes:
    def __init__(self, app: Flask, runner: Runner, harness: Path, charts: ProtocolCharts) -> None:
        self._charts = charts
        self._runner = runner
        self._harness = harness
        self._show = partial(internals.show_state, app, runner)
        internals.take_buttons(app, self.start, self.stop)
        app.get("/indoubt/state")(self.state)
        app.post("/indoubt/faults")(self.fault)
        app.post("/indoubt/heal")(self.heal)
        app.get("/indoubt/tests/<int:number>/<name>")(self.result)
        app.get("/indoubt/static/<any(panel.css, panel.js, charts.js):name>", endpoint="panel")(
            lambda name: send_file(_STATIC / name)
        )

    def start(self) -> Response:
        """Start a test, or change the rate of the one that runs."""
        form = {key: request.form.getlist(key) for key in request.form}
        answer = self._ask("start", form)
        if "protocols" in answer:
            self._runner.stats.clear_all()
            self._runner.environment.host = answer["workload"]
            self._charts.show(answer["protocols"])
            self._show(STATE_RUNNING)
            gevent.spawn(self._await_end)
        return jsonify(success=True, message=answer["message"], host=self._runner.environment.host)

    def stop(self) -> Response:
        return jsonify(success=True, **self._ask("stop"))

    def state(self) -> Response:
        return jsonify(self._ask("state"))

    def fault(self) -> Response:
        table = request.get_json(force=True, silent=True)
        if not isinstance(table, dict):
            return _reply(400, 'send a JSON object, such as {"kind": "kill", "target": "coordinator"}')
        return jsonify(success=True, **self._ask("fault", table))

    def heal(self) -> Response:
        return jsonify(success=True, **self._ask("heal"))

    def result(self, number: int, name: str) -> Response:
        kind = "text/html" if name.endswith(".html") else "text/plain"
        return send_file(self._ask("file", number, name)["path"], kind, max_age=0)

    def _await_end(self) -> None:
        self._exchange("wait")
        self._show(STATE_STOPPED)

    def _ask(self, *message: Any) -> Any:
        status, answer = self._exchange(*message)
        if status != 200:
            abort(_reply(status, answer))
        return answer

    def _exchange(self, *message: Any) -> Any:
        try:
            with socket.socket(socket.AF_UNIX) as channel, channel.makefile("rb") as stream:
                channel.connect(str(self._harness))
                channel.sendall(json.dumps(message).encode() + b"\n")
                return json.loads(stream.readline())
        except (OSError, ValueError):
            return 503, "indoubt is still starting, or has ended"
