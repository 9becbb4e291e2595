"""Every point that a protocol reaches is declared, and the crash matrix can make it fire."""

import pandas as pd
import pytest

from coordinators.points import UNDECLARED
from tests.coordinators.stores.bank import Recorder
from tests.support.running import points


async def test_reaching_an_undeclared_point_is_recorded_once():
    recorder = Recorder()
    recorder.declared = {"known"}
    for _ in range(2):
        await recorder.reach("known")
        await recorder.reach("recorded")
        await recorder.pass_by("silent")
    assert [event["detail"] for event in recorder.seen(UNDECLARED)] == ["recorded", "silent"]


@pytest.mark.parametrize(
    ("protocols", "names", "parks"),
    [
        (["saga-direct"], ["before-save-parked", "after-save-parked"], True),
        (["saga"], ["before-expiry-commit", "after-expiry-commit"], False),
        (["2pc"], ["after-refusal-commit"], True),
        (["choreography"], ["after-gateway-clear"], False),
    ],
)
async def test_a_crash_at_a_rare_point_fires_and_is_survived(run, protocols, names, parks):
    done = await run(f"protocols = {protocols}", *points(*names), command="crash")

    assert done.status == 0, done.output
    assert len(done.trials) == len(protocols) * len(names)
    for trial in done.trials:
        assert trial["verdict"] == "consistent"
        assert [fault["fired"] for fault in trial["faults"]] == [True]
        assert [invariant["holds"] for invariant in trial["invariants"]] == [True]
    for path in done.folder.glob("trials/*/events.parquet"):
        reasons = pd.read_parquet(path)["detail"].astype(str)
        assert reasons.str.contains("out of range").any() == parks


async def test_an_undo_on_redis_is_crashed_as_it_tries_to_bar_its_step(run):
    words = "--protocol", "choreography", *points("before-cancel-commit")
    done = await run("", *words, command="crash", sets=["workload=points"])

    assert done.verdicts == {"choreography": "consistent"}, done.output
    assert [fault["fired"] for fault in done.of("choreography")["faults"]] == [True]


async def test_sqlalchemy_is_crashed_as_it_rolls_back_a_prepared_branch(run):
    done = await run(
        'protocols = ["sqlalchemy"]\nsettle.timeout = 0.5', *points("before-rollback"), command="crash"
    )

    assert [fault["fired"] for fault in done.of("sqlalchemy")["faults"]] == [True, True]
    assert done.of("sqlalchemy")["violations"]["stuck"]
