"""A sample of the crash matrix. `indoubt crash` runs the whole of it."""

import json
from itertools import product

import pytest

from coordinators.points import Need
from harness.commands.run import CATALOG
from harness.runfolder.records import crash_label
from harness.runner.driving import AFTERMATH
from harness.runner.matrix import can_share_servers, crash_points, crash_scenario
from harness.scenario.file import load_scenario
from harness.systems.table import SYSTEMS
from tests.support.running import points

SETTLING = (
    *(Need.FIRST_CALL, Need.SETTLING, Need.CALL_CONFIRM),
    *(Need.CALL_UNDO, Need.CALL_FOLLOW_UP, Need.PARKED_CALL),
)
NOT_IN_CHECKOUT = (Need.REDIS_UNDO, Need.ONE_PHASE, *SETTLING)
ELSEWHERE = (*NOT_IN_CHECKOUT, Need.CALL, Need.LAST_RESOURCE, Need.INTENT)  # than in transfer


def matrix(*sets):
    return load_scenario("crash-matrix", catalog=CATALOG, sets=sets)


def labels(name, without, transactions):
    """Those of a matrix in which each of these transactions can reach every point but for those needs."""
    return [
        point.name if point.chore or len(transactions) == 1 else f"{point.name} ({transaction})"
        for point in SYSTEMS[name].points
        if point.needs not in without
        for transaction in (transactions[:1] if point.chore else transactions)
    ]


def test_the_default_matrix_takes_each_transaction_to_every_point_of_every_real_protocol():
    plans, whole = crash_scenario(matrix()).plans, crash_points(matrix())
    for name in ("2pc", "saga", "saga-direct", "choreography"):
        crashed = [
            crash_label(plan.labels["point"], plan.transaction) for plan in plans if plan.protocol == name
        ]
        assert crashed == whole[name] == labels(name, ELSEWHERE, ["east-to-west", "west-to-east"])
        assert len(set(crashed)) == len(crashed)


def test_a_matrix_with_an_api_store_has_the_points_of_a_call_too():
    whole = crash_points(matrix("workload=card-checkout"))
    for name in ("2pc", "saga", "saga-direct", "choreography"):
        assert whole[name] == labels(name, NOT_IN_CHECKOUT, ["checkout"])
        assert {"before-call", "after-call"} < set(whole[name])


def test_the_matrix_of_the_wire_has_both_sides_of_each_prepare_and_commit():
    whole = crash_points(matrix("network.wire=true", "transaction.west-to-east.weight=0"))
    for protocol, verbs in {"2pc": ["prepare", "commit"], "saga": ["commit"]}.items():
        places = product(["before", "after"], verbs, ["east", "west"])
        assert set(whole[protocol]) == {"half-done", *(f"{side}-{verb}:{at}" for side, verb, at in places)}


def test_a_transaction_is_crashed_only_at_the_points_that_it_can_reach():
    whole = crash_points(matrix("workload=top-up", "transaction.spend.bystander=false"))["2pc"]
    assert {"before-prepare (top-up)", "before-one-phase-commit (spend)", "before-step (spend)"} < set(whole)
    for label in ("before-prepare (spend)", "before-rollback (spend)", "after-one-phase-commit (top-up)"):
        assert label not in whole


@pytest.mark.parametrize(
    ("sets", "shared"),
    [
        ((), True),
        (["saga.relay=log"], False),
        (["workload=points", 'sweep."redis.appendfsync"=["no", "always"]'], False),
    ],
)
def test_trials_run_together_only_where_they_cannot_disturb_one_another(sets, shared):
    assert can_share_servers(crash_scenario(matrix(*sets), ["half-done"]).plans) == shared


async def test_a_rare_transaction_is_crashed_too_and_the_load_ends_soon_after(run):
    sets = ["workload=transfer", "transaction.west-to-east.weight=0.0001"]
    done = await run('protocols = ["2pc"]', *points("before-recovery-commit"), command="crash", sets=sets)

    assert done.status == 0, done.output
    for history, name in zip(done.histories, ["east-to-west", "west-to-east"], strict=True):
        trial, clients = history.trial, history.clients.set_index("op_id")
        earlier, crash = trial.faults
        assert (trial.settings["point"], trial.transaction) == ("before-recovery-commit", name)
        assert trial.kinds[clients["kind"][earlier.op_id]].name == name
        assert (earlier.arranged, crash.arranged, crash.fired) == (True, False, True)
        assert (clients.query("answered_s < @earlier.struck_s")["outcome"] == "committed").any()
        assert (clients["scheduled_s"] > crash.ready_s).sum() == AFTERMATH
        replay = load_scenario(
            str(done.folder / f"trials/00{trial.number}-2pc/scenario.toml"), catalog=CATALOG
        )
        assert replay.plans[0].setting.faults[0].transaction == name
    saved = json.loads((done.folder / "run.json").read_text())["crash_points"]
    assert saved == {"2pc": labels("2pc", ELSEWHERE, ["east-to-west", "west-to-east"])}


async def test_what_a_point_needs_is_arranged(run):
    needs = ("before-rollback", "before-recovery-commit", "after-watermark", "after-follow-up-commit")
    needs += ("after-undo-commit", "after-cancel-commit", "before-save-confirm", "after-resume")
    done = await run("", *points(*needs), command="crash", checked=True)
    assert done.status == 0, done.output
    assert {trial["settings"]["point"] for trial in done.trials} == set(needs)
    for trial in done.trials:
        assert trial["verdict"] == "consistent"
        assert all(fault["fired"] for fault in trial["faults"])
    for history in done.histories:
        clients = history.clients.sort_values("scheduled_s")
        assert clients["answered_s"][:-AFTERMATH].max() < clients["sent_s"][-AFTERMATH:].min()


@pytest.mark.parametrize(("protocols", "verb"), [(["2pc"], "prepare"), (["2pc", "saga-direct"], "commit")])
async def test_the_batched_path_is_crashed_from_the_wire(run, protocols, verb):
    """No trap is armed inside the coordinator, so each commit or prepare travels with its statement."""
    at = points(f"before-{verb}:wallets", f"after-{verb}:bank")
    text = f"protocols = {protocols}\nnetwork.wire = true"
    done = await run(text, *at, command="crash", sets=["load.retries=1"])
    assert [trial["verdict"] for trial in done.trials] == ["consistent"] * 2 * len(protocols), done.output
    assert all(trial["faults"][-1]["fired"] for trial in done.trials)


async def test_a_transaction_in_one_store_is_crashed_round_its_one_commit(run):
    at = points("before-one-phase-commit", "after-one-phase-commit")
    sets = ["workload=top-up", "transaction.spend.bystander=false", "load.retries=1"]
    done = await run('protocols = ["2pc"]', *at, command="crash", sets=sets)
    assert [trial["verdict"] for trial in done.trials] == ["consistent", "consistent"]
    assert all(trial["faults"][0]["fired"] for trial in done.trials)


CAUGHT_AT = {
    "after-do-commit": ["dual-write", "saga-no-inbox", "saga-no-outbox"],
    "half-done": ["2pc-no-log"],
    "before-save-start": ["saga-publish-first"],
}


def test_no_control_is_left_out_below():
    controls = {name for name, protocol in SYSTEMS.items() if protocol.control}
    assert controls == {"2pc-no-intent"}.union(*CAUGHT_AT.values())  # that one is with the API stores


@pytest.mark.parametrize(("point", "controls"), CAUGHT_AT.items())
async def test_each_control_is_caught(run, point, controls):
    sets = ["tuning.retry_budget=1s", "load.timeout=1s", "params.target.uniform=[1, 100]"]
    done = await run(f"protocols = {controls}", *points(point), command="crash", sets=sets)
    assert (done.status, done.verdicts) == (0, dict.fromkeys(controls, "violated")), done.output
