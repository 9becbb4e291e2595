import json
import signal
import sys
from pathlib import Path

from tests.harness.load.background import background
from tests.harness.web.conftest import Page
from tests.support.running import urls

ROOT = Path(__file__).parents[3]


def test_the_panel_kills_a_service_at_a_wire_point_and_fails_a_store_over(servers, tmp_path):
    start = json.dumps([sys.executable, str(ROOT / "tests/support/service.py"), "xa"])
    (tmp_path / "s.toml").write_text(f"""
        workload = "{ROOT}/examples/payments.toml"
        protocols = ["mine"]
        load = {{ rate = 5, warmup = 0 }}
        settle.timeout = "2s"
        server.postgres.replica.mode = "sync"
        system.mine = {{ start = {start}, quiet = "300ms" }}
    """)
    words, env = (
        ["ui", tmp_path / "s.toml", "--port", 0, "--out", tmp_path / "out"],
        urls({"mysql": servers["mysql"]}),
    )
    with background(tmp_path / "ui.log", *words, env=env) as run:
        ui = Page(run, tmp_path / "out")
        assert "serves only the scenario's workload" in ui.swarm(workload="transfer")[1]["message"]
        assert ui.swarm(rate=5)[0] == 200
        assert "after-prepare:ledger" in [point["name"] for point in ui.state()["offers"]["points"]]
        assert ui.fault(kind="kill", target="coordinator", point="after-prepare:ledger")[0] == 200
        ui.until(lambda state: state["faults"][0]["protocols"]["mine"]["phase"] == "in force")
        live = ui.until(lambda state: state["protocols"]["mine"]["in_doubt"])["protocols"]["mine"]
        assert live["exposed"] is None
        assert ui.fault(kind="failover", target="postgres")[0] == 200
        ui.until(lambda state: state["faults"][1]["protocols"]["mine"]["phase"] == "healed")
        assert ui.ask("POST", "/stop")[0] == 200
        run.process.send_signal(signal.SIGINT)
        assert run.wait() == 0, run.output
    (trial,) = json.loads((tmp_path / "out/test-1/summary.json").read_text())["trials"]
    assert [fault["standby"] for fault in trial["faults"]] == ["", "sync"]
    assert trial["violations"]["stuck"] >= 1  # the standby has the branch, which this service never finishes
