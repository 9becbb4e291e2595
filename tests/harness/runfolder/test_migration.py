import pandas as pd

from coordinators.stores.redis.functions import FunctionCalls, call_function
from harness.report import write_report
from harness.runfolder.history import load_record, load_run, trial_folders
from harness.runfolder.migration import migrate_trial
from harness.runfolder.records import Caveat, FaultRecord
from tests.harness.analysis.planted import Planted
from tests.harness.report.synthetic import save
from tests.support.released import SAVED
from workloads.loader import load_workload

SAVED_STEPS = """
store.cache.engine = "redis"
step = [{ name = "spend", store = "cache", do = "points_steps:spend" }]
module.points_steps = '''
from coordinators.stores.redis_functions import Session
async def spend(redis: Session, params):
    redis.queue("DECR", "points")
'''
"""


def test_a_released_folder_gets_the_words_and_servers_that_it_did_not_save():
    two_phase, saga, _ = map(load_record, trial_folders(SAVED))
    assert two_phase.about.startswith("Two-phase commit")
    assert saga.store_servers == {"east": "postgres", "west": "mysql"}
    assert saga.servers == {
        "postgres": "postgres",
        "mysql": "mysql",
        "log": "postgres",
        "broker": "mosquitto",
    }
    assert [(fault.words, fault.crashes) for fault in saga.faults] == [("the coordinator was killed", True)]
    assert {"kill", "heuristic"} < set(load_run(SAVED).fault_kinds)


def test_what_was_saved_is_left_alone():
    faults = [
        FaultRecord(kind="kill", target="north", fired=True, words="its own words"),
        FaultRecord(kind="flood", target="north", fired=True),
    ]
    places = {"engines": {"a": "postgres"}, "servers": {"north": "postgres"}, "store_servers": {"a": "north"}}
    trial = Planted("2pc", about="Its own.", faults=faults, **places).trial
    assert migrate_trial(trial.model_copy(deep=True)) == trial


async def test_the_python_steps_that_an_earlier_run_saved_still_run(tmp_path):
    (tmp_path / "workload.toml").write_text(SAVED_STEPS)
    (step,) = load_workload("workload.toml", base=tmp_path).kinds[0].transaction.steps
    await call_function(step.do.program, calls := FunctionCalls(None, "trial:"), {})
    assert calls.queued == [["DECR", "points"]]


def test_the_report_of_a_services_earlier_run_holds_none_of_the_secrets_that_it_saved(tmp_path):
    failed = "it ended\ncoordinator.log ends:\n  -phunter22"
    scenario = {"system.mine.start": ["java", "-phunter22"]}
    planted = Planted("mine", scenario=scenario, unjudged=[failed], caveats=[Caveat(text=failed)])
    write_report(
        [save(tmp_path, [planted.op("t1-1", "aborted", reason="no access with hunter22")], format=1)]
    )
    for name in ("report.html", "report.md", "decision.md", "summary.json", "tables/trials.csv"):
        assert "hunter22" not in (tmp_path / name).read_text()
    assert list(pd.read_parquet(tmp_path / "operations.parquet")["reason"]) == ["no access with [hidden]"]
