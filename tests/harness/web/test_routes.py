"""The page's routes, as a script uses them."""

import json
import tomllib
from urllib.request import urlopen

import pytest

from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.harness.web.page import phases_of

DIRECT = "Saga, <i>direct"


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/"),
        ("GET", "/indoubt/state"),
        ("POST", "/indoubt/faults"),
        ("POST", "/swarm"),
        ("POST", "/stop"),
    ],
)
@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "example.org"},
        {"Host": "localhost.example.org", "Origin": "http://localhost.example.org"},
    ],
)
def test_another_site_is_refused(served, method, path, headers):
    assert served.ask(method, path, **headers)[0] == 403


def test_it_listens_on_loopback_and_answers_through_a_tunnel(served):
    assert (
        served.ask("GET", "/indoubt/state", Host="localhost:9000", Origin="http://localhost:9000")[0] == 200
    )
    (locust,) = served.run.started("harness.load.server")
    listening = [each.laddr for each in locust.net_connections("tcp") if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", served.port)]


def test_a_bad_start_form_starts_nothing(ui):
    before = ui.state()
    status, answer = ui.swarm(protocols="2cp")
    assert (status, answer["success"], "protocols: unknown" in answer["message"]) == (400, False, True)
    assert ui.state() == before


def test_a_shared_server_is_struck_once_and_the_test_is_saved_as_it_went(ui, servers):
    assert ui.fault(kind="kill", target="coordinator")[0] == 409
    assert ui.swarm(case="named", protocols=f"2pc,{DIRECT}", rate=5)[0] == 200
    for table, cause in [
        ({"kind": "kill", "target": "coordinator", "at": "1s"}, "at: leave it out"),
        ({"kind": "kil", "target": "coordinator"}, "unknown kind"),
        ({"kind": "kill", "target": "coordinator", "for": None}, "for: must be a duration"),
        ({"kind": "kill", "target": "log"}, "indoubt did not start the log server"),
        ({"kind": "kill", "target": "broker"}, "applies to no running protocol"),
        (
            {"kind": "kill", "target": "mysql", "point": "after-prepare"},
            f"{DIRECT} shares the mysql server",
        ),
        ({"kind": "kill", "target": "coordinator", "point": "after-one-phase-commit"}, "can reach"),
    ]:
        status, answer = ui.fault(**table)
        assert status == 400 and cause in answer["message"], answer
    assert ui.ask("POST", "/indoubt/faults", "[1")[0] == 400
    assert "only the rate" in ui.swarm(protocols="saga")[1]["message"]

    assert ui.swarm(rate=10)[0] == 200
    offered = {target["name"]: target["kinds"] for target in ui.state()["offers"]["targets"]}
    assert "kill" in offered["east-db"] and "postgres" not in offered
    assert ui.fault(kind="kill", target="east-db", point="half-done")[0] == 200
    ui.until_phases(0, "in force", "in force")
    down = ui.until(lambda state: all(each["stalled"] for each in state["protocols"].values()))
    ui.until(lambda state: all("east-db" in each["unseen"] for each in state["protocols"].values()))
    assert ui.ask("POST", "/indoubt/heal")[0] == 200
    ui.until_phases(0, "healed", "healed")
    assert ui.fault(kind="pause", target="coordinator", point="after-prepare", **{"for": "100ms"})[0] == 200
    ui.until_phases(1, "healed", "not applicable")
    assert ui.fault(kind="pause", target="coordinator:2", **{"for": "100ms"})[0] == 200
    ui.until_phases(2, "not applicable", "healed")
    status, answer = ui.ask("POST", "/stop")
    assert (status, answer["verdicts"]) == (200, {"2pc": "consistent", DIRECT: "consistent"})

    folder = ui.folder / f"test-{down['test']}"
    trials = [json.loads(path.read_text()) for path in sorted(folder.glob("trials/*/trial.json"))]
    first, second = (trial["faults"][0] for trial in trials)
    assert first["fired"] and first["op_id"] and second["op_id"] is None
    times = ("struck_s", "lifted_s", "ready_s")
    assert [first[key] for key in times] == [second[key] for key in times]
    assert [trial["faults"][1]["fired"] for trial in trials] == [True, None]
    for trial in trials:
        assert 5 < trial["rate_per_s"] <= 10
        assert trial["cost"]["cpu_s"] == {}
        assert [word in " ".join(trial["warnings"]) for word in ("Side by side", "rate moved")] == [True] * 2

    plans = load_scenario(str(folder / "scenario.toml"), catalog=CATALOG).plans
    assert [(plan.design, plan.setting.coordinators) for plan in plans] == [("2pc", 1), (DIRECT, 2)]
    setting = plans[0].setting
    assert [rate for _, rate in setting.load.changes] == [10]
    assert trials[1]["faults"][2]["lifted_s"] <= setting.load.duration_s <= trials[0]["duration_s"] + 0.002
    assert setting.faults[0].for_s == pytest.approx(first["lifted_s"] - first["struck_s"], abs=0.002)
    assert ui.ask("GET", f"/indoubt/tests/{down['test']}/run.json")[0] == 404

    shown = [path.read_bytes() for path in ui.folder.rglob("*") if path.is_file()]
    shown += [urlopen(ui.url + path).read() for path in ("/", "/indoubt/state", "/logs")]
    assert servers["log"].address.password.encode() not in b"".join(shown) + ui.run.output.encode()


def test_a_frozen_store_stays_in_doubt_and_a_withdrawn_fault_leaves_no_trace(ui):
    assert ui.swarm(case="plain", protocols="2pc", rate=5)[0] == 200
    assert ui.fault(kind="kill", target="coordinator", point="before-recovery-log")[0] == 200
    assert ui.ask("POST", "/indoubt/heal")[0] == 200
    assert ui.fault(kind="pause", target="mysql", point="after-log-commit")[0] == 200
    frozen = ui.until(
        lambda state: (now := state["protocols"]["2pc"])["stage"] == "fault" and now["unseen"] == ["mysql"]
    )
    assert (phases_of(frozen, 0), phases_of(frozen, 1)) == (["withdrawn"], ["in force"])
    ui.until(lambda state: state["protocols"]["2pc"]["in_doubt"])
    answer = ui.ask("POST", "/stop")[1]
    assert answer["verdicts"] == {"2pc": "consistent"}

    state = ui.state()
    last = [state["protocols"]["2pc"][key] for key in ("in_doubt", "goodput_per_s", "stalled", "unseen")]
    assert last == [0, 0, False, []]
    locust = ui.run.until(lambda: (now := ui.ask("GET", "/stats/requests")[1])["state"] == "stopped" and now)
    assert locust["current_rps"] == 0
    assert state["reports"][-1]["report"] == answer["report"]
    saved = tomllib.loads(ui.saved("scenario.toml").read_text())
    assert [fault["kind"] for fault in saved["fault"]] == ["pause"]


def test_the_figures_end_as_the_audits_and_say_what_a_failover_lost(ui):
    assert ui.swarm(case="lagging", rate=10)[0] == 200
    assert ui.fault(kind="failover", target="postgres")[0] == 200
    assert ui.until_phases(0, "healed")["faults"][0]["may_have_lost"]
    assert ui.ask("POST", "/stop")[1]["verdicts"] == {"2pc": "violated"}
    state, (trial,) = ui.state(), json.loads(ui.saved("summary.json").read_text())["trials"]
    assert (state["case"], trial["settings"]) == ("lagging", {"case": "lagging"})
    assert state["protocols"]["2pc"]["exposed"] == trial["violations"]["partial"] > 0
    assert state["audit"]["2pc"]["lost_writes"] == trial["lost_writes"] > 0
    record = ui.saved("decision.md").read_text()
    assert [line for line in state["audit"]["2pc"]["found"] if "lost" in line and line in record]


def test_a_service_is_killed_at_a_wire_point_and_its_store_failed_over(ui):
    assert ui.swarm(case="service", rate=5)[0] == 200
    assert "after-prepare:ledger" in [point["name"] for point in ui.state()["offers"]["points"]]
    assert ui.fault(kind="kill", target="coordinator", point="after-prepare:ledger")[0] == 200
    ui.until_phases(0, "in force")
    assert (
        ui.until(lambda state: state["protocols"]["mine"]["in_doubt"])["protocols"]["mine"]["exposed"] is None
    )
    assert ui.fault(kind="failover", target="postgres")[0] == 200
    ui.until_phases(1, "healed")
    assert ui.ask("POST", "/stop")[0] == 200
    (trial,) = json.loads(ui.saved("summary.json").read_text())["trials"]
    assert [fault["standby"] for fault in trial["faults"]] == ["", "sync"]
    # The standby has the branch, which this service never finishes.
    assert trial["violations"]["stuck"] >= 1 and ui.state()["protocols"]["mine"]["in_doubt"] >= 1
