from harness.runfolder.history import load_record, load_run, trial_folders
from harness.runfolder.migration import migrate_trial
from harness.runfolder.records import FaultRecord
from tests.harness.analysis.planted import Planted
from tests.harness.analysis.test_saved_format import SAVED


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
