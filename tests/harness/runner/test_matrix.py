"""A sample of the crash matrix. `indoubt crash` runs the whole of it."""

from coordinators.points import Need
from harness.commands.run import CATALOG
from harness.runner.matrix import crash_scenario
from harness.scenario.file import load_scenario
from harness.systems.table import SYSTEMS

ELSEWHERE = (Need.REDIS_UNDO, Need.ONE_PHASE, Need.CALL, Need.LAST_RESOURCE, Need.INTENT)  # than in transfer


def points(*names):
    return [word for name in names for word in ("--point", name)]


def test_the_default_matrix_has_every_point_of_every_real_protocol():
    plans = crash_scenario(load_scenario("crash-matrix", catalog=CATALOG)).plans
    for name in ("2pc", "saga", "saga-direct", "choreography"):
        crashed = [plan.labels["point"] for plan in plans if plan.protocol == name]
        assert crashed == [point.name for point in SYSTEMS[name].points if point.needs not in ELSEWHERE]
        assert len(set(crashed)) == len(crashed)


def test_a_matrix_with_an_api_store_has_the_points_of_a_call_too():
    scenario = load_scenario("crash-matrix", catalog=CATALOG, sets=["workload=card-checkout"])
    plans = crash_scenario(scenario).plans
    for name in ("2pc", "saga", "saga-direct", "choreography"):
        crashed = [plan.labels["point"] for plan in plans if plan.protocol == name]
        assert crashed == [point.name for point in SYSTEMS[name].points if point.needs not in ELSEWHERE[:2]]
        assert {"before-call", "after-call"} < set(crashed)


async def test_what_a_point_needs_is_arranged(run):
    needs = ("before-rollback", "before-recovery-commit", "after-watermark", "after-follow-up-commit")
    needs += ("after-undo-commit", "after-cancel-commit", "before-save-confirm", "after-resume")
    done = await run("", *points(*needs), command="crash")
    assert done.status == 0, done.output
    assert {trial["settings"]["point"] for trial in done.trials} == set(needs)
    for trial in done.trials:
        assert trial["verdict"] == "consistent"
        assert all(fault["fired"] for fault in trial["faults"])


async def test_the_batched_path_is_crashed_from_the_wire(run):
    """No trap is armed inside the coordinator, so each commit or prepare travels with its statement."""
    at = points("before-prepare:wallets", "after-prepare:bank", "before-commit:bank", "after-commit:wallets")
    done = await run(
        'protocols = ["2pc", "saga-direct"]\nnetwork.wire = true',
        *at,
        command="crash",
        sets=["load.retries=1"],
    )
    struck = [trial for trial in done.trials if trial["faults"][-1]["fired"]]
    assert len(struck) == 6, done.output  # a saga never prepares
    assert {trial["verdict"] for trial in struck} == {"consistent"}


async def test_a_transaction_in_one_store_is_crashed_round_its_one_commit(run):
    at = points("before-one-phase-commit", "after-one-phase-commit")
    sets = ["workload=top-up", "transaction.spend.bystander=false", "load.retries=1"]
    done = await run('protocols = ["2pc"]', *at, command="crash", sets=sets)
    assert [trial["verdict"] for trial in done.trials] == ["consistent", "consistent"]
    assert all(trial["faults"][0]["fired"] for trial in done.trials)


async def test_each_control_is_caught(run):
    done = await run(
        """
        tuning.retry_budget = "1s"
        case = [
            { name = "a", protocols = ["dual-write", "2pc-no-log"] },
            { name = "b", protocols = ["saga-no-inbox", "saga-no-outbox", "saga-publish-first"] },
        ]""",
        *points("half-done", "after-do-commit", "before-save-start"),
        command="crash",
        sets=["load.timeout=1s", "params.target.uniform=[1, 100]"],
    )
    caught = {trial["protocol"] for trial in done.trials if trial["verdict"] == "violated"}
    assert caught == {name for name, protocol in SYSTEMS.items() if protocol.control} - {
        "2pc-no-intent"
    }  # it needs an API store
    assert done.status == 0
