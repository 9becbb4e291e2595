"""The real protocols pass their schedules, and all that is broken on purpose is caught."""

from itertools import count, islice

import pytest

from coordinators.twophase.recovery import Recovery
from harness.systems.table import SYSTEMS
from tests.simulation.judge import judge
from tests.simulation.planted import PLANTED, at
from tests.simulation.schedule import FAULTS, PROTOCOLS, draw
from tests.simulation.seams import swapped
from tests.simulation.search import CALLS_FIRST, STANDBYS, search
from tests.simulation.shrinking import shrink
from tests.simulation.world import simulate

SEEDS = 160
MOST_TRIED = 1000  # schedules, to find a bug in
BATCH = 8

# The violation that each control's flaw leads to, and faults that may show it.
CONTROLS = {
    "dual-write": ("partial", [at("half-done")]),
    "2pc-no-log": ("partial", [at("half-done")]),
    "2pc-no-intent": ("partial", [at("after-call")]),
    "saga-no-inbox": ("duplicate", []),
    "saga-no-outbox": ("stuck", []),
    "saga-publish-first": ("partial", [at("before-do-commit")]),
}


@pytest.fixture(scope="module")
def tally():
    return search(range(SEEDS))


@pytest.fixture(scope="module")
def plain():
    """A run that passes, and has no standby."""
    return simulate(next(each for seed in count() if not (each := draw("2pc", seed)).replica))


def may_park(schedule):
    return any("may be refused" in transaction.name for transaction in schedule.transactions)


def first_caught(protocol, violation, faults, features=()):
    """The first run in which an operation has that violation. Each schedule gets `faults` too."""
    drawn = (draw(protocol, seed, features) for seed in count())
    schedules = (
        each._replace(faults=[*each.faults, *faults])
        for each in drawn
        if may_park(each) == (violation == "parked")  # a control may not record that it parked
    )
    for _ in range(MOST_TRIED // BATCH):
        for run, word, why in judge([simulate(schedule) for schedule in islice(schedules, BATCH)]):
            assert word != "error", why
            if any(f"{op_id} {violation}" in why for op_id in run.operations):
                return run
    pytest.fail(f"no {violation} operation of {protocol} in {MOST_TRIED} schedules")


def test_the_real_protocols_pass(tally):
    assert tally.findings == []
    assert sum(tally.counts[protocol, "schedules"] for protocol in PROTOCOLS) == SEEDS


def test_every_kind_of_fault_strikes_and_operations_are_parked_and_lost(tally):
    rows = (*FAULTS, "parked", "lost a write")
    assert [row for row in rows if not any(tally.counts[name, row] for name in PROTOCOLS)] == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_meets_every_outcome_and_deployment(tally, protocol):
    rows = ("committed", "rejected", "aborted", "unknown", "with two coordinators", "with a short retention")
    assert [
        row for row in (*rows, *STANDBYS, CALLS_FIRST, "kill", "pause") if not tally.counts[protocol, row]
    ] == []


@pytest.mark.parametrize("control", [name for name, system in SYSTEMS.items() if system.control])
def test_every_control_is_caught(control):
    first_caught(control, *CONTROLS[control])


def test_the_control_with_no_intent_is_caught_where_calls_go_first():
    first_caught("2pc-no-intent", "partial", [at("after-first-calls")], ["calls-first"])


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_bug_is_caught_and_its_schedule_shrinks_to_three_faults_at_most(name):
    bug = PLANTED[name]
    with swapped(bug.swap):
        run = shrink(first_caught(bug.protocol, bug.violation, bug.faults, bug.features))
    assert len(run.fired) <= 3
    with_bug, without = run, simulate(run.schedule)
    assert [found.run for found in judge([with_bug, without]) if found.word == "violated"] == [with_bug]


def test_shrinking_leaves_only_the_fault_and_the_operation_that_matter():
    noise = [at("reply", "late-reply"), at("request", "late-request")._replace(times=3)]
    run = first_caught("dual-write", "partial", [at("half-done"), *noise])
    small = shrink(run)
    assert len(run.fired) > 3
    assert (len(small.fired), len(small.schedule.faults), len(small.operations)) == (1, 1, 1)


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
def test_one_failure_among_many_runs_is_singled_out(plain, change, word):
    runs = [plain, plain._replace(**change), plain]
    assert [(found.run, found.word) for found in judge(runs)] == [(runs[1], word)]


def test_a_process_that_dies_of_an_exception_fails_its_schedule(plain):
    async def sweep(self, store):
        raise KeyError("planted")

    with swapped((Recovery, "sweep", sweep)):
        (found,) = judge([simulate(plain.schedule._replace(shrunk=True))])
    assert (found.word, "planted" in found.why) == ("error", True)


@pytest.mark.parametrize("finding", ["mixed", "mismatched"])
def test_what_only_a_lost_write_excuses_is_otherwise_a_violation(plain, finding):
    run = plain._replace(**{finding: set(plain.operations)})
    assert [found.word for found in judge([run])] == ["violated"]


def test_two_different_answers_to_one_operation_are_a_violation(plain):
    op_id = next(op_id for op_id, told in plain.answers.items() if "committed" in told)
    run = plain._replace(answers=plain.answers | {op_id: ["committed", "aborted"]})
    assert [found.word for found in judge([run])] == ["violated"]
