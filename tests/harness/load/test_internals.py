"""Fails when an undocumented part of Locust moves. It runs apart: Locust patches the standard library."""

import subprocess
import sys

CHECKS = r"""
import locust

import inspect, re
from flask import jsonify
from locust.env import Environment
from locust.runners import STATE_RUNNING, MasterRunner, WorkerRunner
from harness.load import internals

for runner, overridden in {
    MasterRunner: ["handle_message", "start", "stop", "check_stopped"],
    WorkerRunner: ["handle_message", "connect_to_master"],
}.items():
    for name in overridden:
        assert f"self.{name}(" in inspect.getsource(runner), name
assert list(inspect.signature(MasterRunner.handle_message).parameters) == ["self", "client_id", "msg"]
assert list(inspect.signature(WorkerRunner.handle_message).parameters) == ["self", "msg"]

runner = internals.PassiveMaster(environment := Environment(), "127.0.0.1", 0)
environment.runner = runner
assert not runner.present("a") and [runner.number_of(id) for id in "aba"] == [1, 2, 1]

web_ui = environment.create_web_ui("127.0.0.1", 0, delayed_start=True)
app, fronts = web_ui.app, []
app.before_request(lambda: fronts.append(internals.is_front_page()))
app.after_request(lambda response: internals.with_charts(response, lambda: {"ours": 7}))
internals.take_buttons(app, lambda: jsonify("started"), lambda: jsonify("stopped"))
internals.set_charts(web_ui, [{"title": "our chart"}])
browser = app.test_client()

page = browser.get("/").text
script = browser.get(re.search(r'src="\.?(/assets/[^"]+\.js)"', page)[1]).text
assert fronts == [True, False]
assert "our chart" in page and "templateArgs.protocol_charts" in script
assert (browser.post("/swarm").json, browser.post("/stop").json) == ("started", "stopped")

assert browser.get("/stats/requests").json["current_response_time_percentiles"]["ours"] == 7
internals.show_state(app, runner, STATE_RUNNING)
assert browser.get("/stats/requests").json["state"] == STATE_RUNNING
internals.add_to_history(runner, {"ours": 7})
assert runner.stats.history[-1]["ours"][1] == 7
"""


def test_locust_still_has_what_we_reach_into():
    done = subprocess.run([sys.executable, "-c", CHECKS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
