from coordinators.stores.redis.functions import FunctionCalls, call_function
from harness.runfolder.history import load_record, load_run, trial_folders
from harness.runfolder.migration import migrate_trial
from harness.runfolder.records import FaultRecord
from tests.harness.analysis.planted import Planted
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
