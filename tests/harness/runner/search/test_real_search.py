"""A budget spent on real servers. No result here depends on the machine's speed."""

import asyncio

from tests.support.running import indoubt

ASKED = """protocols = ["2pc"]
repeat = "auto"

[[case]]
name = "slow"
slo.reply_p50 = "20ms"
search."step.credit.delay" = ["300ms", "330ms"]

[[case]]
name = "easy"
slo.success = 0.2
"""


async def test_a_run_stops_when_clear_and_its_report_can_be_rebuilt(run, tmp_path):
    done = await run(ASKED)
    assert done.status == 0, done.output
    (limit,) = done.summary["limits"]
    assert (limit["finding"], limit["meets"], limit["misses"]) == ("before-easy", None, 0.3)
    (comparison,) = done.summary["comparisons"]
    assert comparison["protocols"]["2pc"]["slo"] == "met"
    assert {trial["settings"]["case"] for trial in done.trials[:2]} == {"slow", "easy"}
    assert " left] 2pc, slow, step.credit.delay = 300ms" in done.output
    assert "stopped early" not in " ".join(done.output.split())
    again = await asyncio.to_thread(indoubt, "report", done.folder, out=tmp_path / "again")
    for key in ("limits", "comparisons", "recommendation", "exit_status"):
        assert again.summary[key] == done.summary[key]


def test_a_budget_that_cannot_hold_one_trial_of_each_is_refused(tmp_path):
    done = indoubt("run", "quick-study", sets=["budget=20s"], cwd=tmp_path)
    assert done.status == 2
    assert "quick-study.toml: budget: is too short" in done.output
    assert not list(tmp_path.iterdir())
