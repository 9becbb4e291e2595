"""The real protocols pass their schedules, and all that is broken on purpose is caught."""

from itertools import count, islice

import pytest

from coordinators.twophase.recovery import Recovery
from harness.systems.table import SYSTEMS
from tests.simulation.judge import judge
from tests.simulation.planted import PLANTED
from tests.simulation.schedule import FAULTS, PROTOCOLS, draw
from tests.simulation.seams import swapped
from tests.simulation.search import search
from tests.simulation.world import simulate

SEEDS = 240
MOST_SEEDS = 2000  # to find a bug in
BATCH = 10

# The violation that each control's flaw leads to.
CONTROLS = {
    "dual-write": "partial",
    "2pc-no-log": "partial",
    "2pc-no-intent": "partial",
    "saga-no-inbox": "duplicate",
    "saga-no-outbox": "stuck",
    "saga-publish-first": "partial",
}


@pytest.fixture(scope="module")
def tally():
    return search(range(SEEDS))


def first_caught(protocol, violation, suits=lambda schedule: True):
    """The first run in which the audit finds that violation, and the actions of the operation at fault."""
    seeds = (seed for seed in count() if suits(draw(protocol, seed)))
    for _ in range(MOST_SEEDS // BATCH):
        runs = {seed: simulate(protocol, seed) for seed in islice(seeds, BATCH)}
        for found in judge(list(runs.values())):
            assert found.word != "error", found
            run = runs[found.seed]
            for op_id in (op_id for op_id in run.kinds if f"{op_id} {violation}" in found.why):
                return run, [f"{row['verb']}{row['step']}" for row in run.witnesses if row["op_id"] == op_id]
    pytest.fail(f"no {violation} operation of {protocol} in {MOST_SEEDS} seeds")


def test_the_real_protocols_pass(tally):
    assert tally.findings == []
    assert sum(tally.counts[protocol, "schedules"] for protocol in PROTOCOLS) == SEEDS


def test_every_kind_of_fault_strikes(tally):
    assert [kind for kind in FAULTS if not any(tally.counts[name, kind] for name in PROTOCOLS)] == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_meets_every_outcome_and_deployment(tally, protocol):
    rows = ("committed", "rejected", "aborted", "unknown", "with two coordinators", "with a short retention")
    assert [row for row in (*rows, "kill", "pause") if not tally.counts[protocol, row]] == []


@pytest.mark.parametrize("control", [name for name, system in SYSTEMS.items() if system.control])
def test_every_control_is_caught(control):
    first_caught(control, CONTROLS[control])


def test_a_rollback_after_a_logged_commit_is_caught():
    protocol, bug = PLANTED["a rollback after a logged commit"]
    with swapped(bug):
        run, _ = first_caught(protocol, "partial")
    assert judge([simulate(protocol, run.schedule.seed)]) == []


def test_a_step_applied_after_its_undo_is_caught():
    protocol, bug = PLANTED["a step applied after its undo"]
    with swapped(bug):
        run, actions = first_caught(protocol, "duplicate")
    assert actions[:3] == ["do0", "undo0", "do0"]
    assert judge([simulate(protocol, run.schedule.seed)]) == []


def test_a_step_applied_after_its_cancel_is_caught():
    protocol, bug = PLANTED["a cancel that does not bar its step"]
    with swapped(bug):
        run, _ = first_caught(protocol, "partial")
    assert judge([simulate(protocol, run.schedule.seed)]) == []


def test_a_decision_pruned_before_its_branch_ends_is_caught():
    """Only about one schedule in 2,500 shows it, so the search keeps to the likely ones."""

    def suits(schedule):
        return schedule.prunes and any(fault.kind == "kill" for fault in schedule.faults)

    protocol, bug = PLANTED["a decision pruned before its branch ends"]
    with swapped(bug):
        run, _ = first_caught(protocol, "partial", suits)
    assert judge([simulate(protocol, run.schedule.seed)]) == []


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"settled": False}, "unsettled"),
        ({"fired": []}, "inconclusive"),
        ({"errors": ["a process died"]}, "error"),
        ({"gain": 1}, "violated"),
        ({"witnesses": []}, "violated"),
    ],
)
def test_one_failure_among_many_runs_is_singled_out(change, word):
    runs = [simulate("2pc", seed) for seed in range(3)]
    runs[1] = runs[1]._replace(**change)
    assert [(found.seed, found.word) for found in judge(runs)] == [(1, word)]


def test_a_process_that_dies_of_an_exception_fails_its_schedule():
    async def sweep(self, store):
        raise KeyError("planted")

    with swapped((Recovery, "sweep", sweep)):
        (found,) = judge([simulate("2pc", 0)])
    assert (found.word, "planted" in found.why) == ("error", True)


def test_two_different_answers_to_one_operation_are_a_violation():
    run = simulate("2pc", 0)
    next(told for told in run.answers.values() if "committed" in told).append("aborted")
    assert [found.word for found in judge([run])] == ["violated"]
