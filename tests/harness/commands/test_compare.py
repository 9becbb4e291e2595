"""`indoubt compare` on planted folders."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness.commands import compare as command
from harness.runfolder.history import trial_folders
from tests.harness.report import synthetic
from tests.harness.runner.search.simulated_run import saved_search
from tests.support import running
from workloads.errors import InputError

FORMAT_1 = Path(__file__).parents[1] / "analysis" / "format-1"
WORKLOAD = """
about = "{about}"
store.a = {{ engine = "postgres", setup = "CREATE USER sync PASSWORD '{password}'" }}
[[step]]
name = "credit"
do = "UPDATE account SET balance = balance + :amount, changed = now(), note = '[bold]' WHERE {where}"
"""


def trials(repeats=1, settings=({},), protocols=("2pc",), **fields):
    cases = [(labels, dict.fromkeys(protocols, fields)) for labels in settings]
    return synthetic.grid(cases, repeats)


def failing(planted, every, outcome="aborted"):
    """Every so many operations end at once, with nothing done."""
    for trial in planted:
        clients = [row for row in trial.rows["clients"] if row["kind"] == 0][::every]
        for row in clients:
            row |= {"outcome": outcome, "answered_s": row["scheduled_s"] + 0.001}
        ids = {row["op_id"] for row in clients}
        for name in ("witnesses", "events"):
            trial.rows[name] = [row for row in trial.rows[name] if row["op_id"] not in ids]
    return planted


def changed(planted, change):
    for trial in planted:
        change(trial.trial)
    return planted


@pytest.fixture
def compare(tmp_path, capsys):
    def run(base, new, tolerance="0.2"):
        folders = [
            side if isinstance(side, Path) else synthetic.save(tmp_path / name, side)
            for name, side in (("base", base), ("new", new))
        ]
        return command.compare(*folders, tolerance), capsys.readouterr().out

    return run


def test_a_released_run_compared_with_itself_passes_and_is_left_alone():
    before = sorted(FORMAT_1.rglob("*"))
    done = running.indoubt("compare", FORMAT_1, FORMAT_1, "--tolerance", "0")
    assert (done.status, done.output.splitlines()[0]) == (0, "No change detected.")
    assert "BASE and NEW are the same run." in done.output
    assert sorted(FORMAT_1.rglob("*")) == before


@pytest.mark.parametrize(("before", "after"), [(1, 1), (3, 3), (1, 3), (3, 1)])
def test_a_delay_is_the_change_under_test(compare, before, after):
    status, said = compare(trials(before), trials(after, ms=70, scenario={"step.credit.delay": "60ms"}))
    assert status == 1
    assert "  2pc: p50 reply " in said.split("\n\n")[1]
    assert "step.credit.delay: none → 60ms" in said


def test_one_repeat_cannot_show_a_small_change_and_says_what_would(compare):
    status, said = compare(trials(), trials(ms=16))
    assert (status, "--set repeat=5" in said) == (3, True)


@pytest.mark.parametrize(("tolerance", "status"), [("0.2", 1), ("20 %", 1), ("1.5", 0), ("150%", 0)])
def test_steady_repeats_show_it_unless_it_is_tolerated(compare, tolerance, status):
    found, said = compare(trials(5), trials(5, ms=18), tolerance)
    assert (found, "within the tolerance" in said) == (status, status == 0)


def test_a_faster_run_passes(compare):
    status, said = compare(trials(ms=70), trials())
    assert (status, "Better:\n  2pc: p50 reply" in said) == (0, True)


@pytest.mark.parametrize(("outcome", "figure"), [("aborted", "success"), ("rejected", "goodput")])
def test_failing_fast_is_worse_and_never_better(compare, outcome, figure):
    status, said = compare(trials(3, ms=70), failing(trials(3), 2, outcome))
    assert (status, f"2pc: {figure}" in said, "Better" in said) == (1, True, False)


def test_a_lower_rate_is_no_loss_of_goodput(compare):
    assert compare(trials(3, ops=120), trials(3, ops=60))[0] == 0


def test_one_repeat_shows_more_round_trips(compare):
    status, said = compare(trials(), changed(trials(), lambda t: t.cost.counts.update(round_trips=12 * 60)))
    assert (status, "round trips per operation 8.00 → 12.0, +50%" in said) == (1, True)


@pytest.mark.parametrize(("own_cpu_s", "status"), [(2, 3), (18, 1)])
def test_a_saturated_machine_takes_the_blame_only_if_others_saturated_it(
    compare, tmp_path, own_cpu_s, status
):
    def saturate(trial):
        trial.cost.machine_busy, trial.cost.cpu_s = 1.0, {"postgres": own_cpu_s}

    new = synthetic.save(tmp_path / "new", changed(trials(3, ms=70), saturate), machine={"cores": "2"})
    found, said = compare(trials(3), new)
    assert (found, "Run NEW again on a quiet machine" in said) == (status, status == 3)


@pytest.mark.parametrize(
    ("base", "new", "status", "words"),
    [
        ({}, {"broken": True}, 1, "indoubt explain"),
        ({}, {"broken": True, "control": True}, 1, "“money is conserved” does not hold"),
        ({"control": True}, {"broken": True, "control": True}, 0, "No change detected."),
        ({"broken": True}, {"broken": True}, 0, "2pc is violated, as in BASE"),
        ({"broken": True}, {}, 0, "is consistent in NEW"),
        ({}, {"unjudged": ["a store was unreadable"]}, 3, "inconclusive in NEW: a store was unreadable"),
        ({"unjudged": ["a store was unreadable"]}, {}, 3, "inconclusive in BASE"),
        ({}, {"not_applicable": "it cannot prepare"}, 3, "could not run in NEW: it cannot prepare"),
        ({"protocols": ("2pc", "saga")}, {}, 3, "NEW lacks saga."),
        ({}, {"protocols": ("2pc", "saga")}, 0, "nothing to compare with: saga"),
        ({"settings": [{"a": 1}, {"a": 2}]}, {"settings": [{"a": 1}]}, 3, "NEW lacks 2pc at “a 2”"),
        ({"settings": [{"load.rate": 6}]}, {}, 0, "Compared 1 audit"),
    ],
)
def test_audits_and_gaps(compare, base, new, status, words):
    found, said = compare(trials(**base), trials(**new))
    assert (found, words in said) == (status, True), said


def test_another_kind_of_violation_is_new(compare):
    new = changed(trials(broken=True), lambda trial: trial.evidence.unfinished.append("t1-0"))
    assert compare(trials(broken=True), new)[0] == 1


def test_a_violation_where_the_base_has_nothing_is_new(compare):
    new = [*trials(), synthetic.trial(2, "saga", broken=True)]
    status, said = compare(trials(), new)
    assert (status, "New violations:\n  saga: " in said) == (1, True)


@pytest.mark.parametrize(("finished", "fields"), [(1, {"stopped": "interrupted"}), (1, {}), (0, {})])
def test_an_unfinished_run_does_not_pass(compare, tmp_path, finished, fields):
    new = synthetic.save(tmp_path / "new", trials(finished), planned_trials=3, **fields)
    status, said = compare(trials(), new)
    assert (status, f"stopped after {finished} of 3 trials" in said) == (3, True)


def test_crash_matrices_are_compared_point_by_point(compare, tmp_path):
    def matrix(name, broken, ms=10):
        cases = [({"point": p}, {"2pc": {"broken": p == broken, "ms": ms}}) for p in ("first", "second")]
        return synthetic.save(tmp_path / name, synthetic.grid(cases, 1, ops=20), command="crash")

    base = matrix("base", "first")
    status, said = compare(base, matrix("moved", "second"))
    assert (status, "New violations:\n  2pc at “crash at second”" in said) == (1, True)
    assert compare(base, matrix("slow", "first", ms=90))[0] == 0
    with pytest.raises(InputError, match="share no setting"):
        compare(base, trials())


def test_searches_are_compared_by_their_limits(compare, tmp_path):
    def search(name, rate, **fields):
        return saved_search(tmp_path / name, [("2pc", rate)], **fields)

    base = search("base", 40)
    status, said = compare(base, search("halved", 20))
    assert status == 1
    assert "2pc: limit along load.rate 40/s to 50/s → 20/s to 25/s (-60% to -38%)" in said
    assert "load.rate:" not in said
    assert compare(base, base, "0")[0] == 0
    status, said = compare(tmp_path / "halved", base)
    assert (status, "Better:" in said) == (0, True)
    assert compare(base, tmp_path / "halved", "0.55")[0] == 0
    status, said = compare(base, tmp_path / "halved", "0.45")
    assert (status, "a larger budget" in said) == (3, True)
    status, said = compare(base, search("easier", 40, slo={"reply_p95": 2.0}))
    assert (status, "different objectives" in said) == (3, True)
    with pytest.raises(InputError, match=r"searched along load\.rate"):
        compare(base, trials())


def test_repeats_that_a_run_chose_itself_are_judged_more_strictly(compare, tmp_path):
    def lower_end(name, **fields):
        new = synthetic.save(tmp_path / name, trials(3, ms=70, **fields))
        return int(re.search(r"p50 reply .*\(\+(\d+)%", compare(base, new)[1])[1])

    base = synthetic.save(tmp_path / "base", trials(3))
    assert lower_end("auto", adaptive=True) < lower_end("fixed")


def test_a_joined_report_stands_for_its_runs(compare, tmp_path):
    first = synthetic.save(tmp_path / "first", trials(2))
    second = synthetic.save(tmp_path / "second", trials(2, ms=10.1))
    joined = tmp_path / "joined"
    joined.mkdir()
    for folder in (joined, first):
        runs = [
            {"folder": os.path.relpath(r, folder), "started": "2026-01-01T00:00:00Z"} for r in (first, second)
        ]
        (folder / "summary.json").write_text(json.dumps({"runs": runs}))
    assert [len(command.read_side(folder).trials) for folder in (joined, first)] == [4, 2]
    assert compare(joined, trials(ms=70))[0] == 1
    shutil.rmtree(second)
    with pytest.raises(InputError, match="cannot be found"):
        compare(joined, first)


def test_it_shows_what_changed_but_no_set_up_script(compare, tmp_path):
    def run(name, where, version, cores):
        facts = {"versions": {"postgres": version}, "machine": {"cores": cores}}
        folder = synthetic.save(tmp_path / name, trials(), scenario=name, **facts)
        text = WORKLOAD.format(about=name, password=f"secret-{name}", where=where)
        (trial_folders(folder)[0] / "workload.toml").write_text(text)
        return folder

    status, said = compare(run("old", "id = :target", "17.2", "2"), run("edited", "id > 0", "18.6", "8"))
    assert status == 0
    assert said.split("\n\n")[1].splitlines() == [
        "What changed from BASE to NEW:",
        "  store.a.setup: changed",
        "  step.credit.do: …note = '[bold]' WHERE id = :target → …note = '[bold]' WHERE id > 0",
        "  scenario: old → edited",
        "  version of postgres: 17.2 → 18.6",
        "  machine's cores: 2 → 8",
    ]


def test_runs_with_nothing_in_common_are_bad_input(compare, tmp_path):
    with pytest.raises(InputError, match=r"share no setting\. BASE has 2pc at “a 1”"):
        compare(trials(settings=[{"a": 1}]), trials(settings=[{"a": 2}]))
    crash = trials(scenario={"fault": [{"kind": "kill", "target": "coordinator"}]})
    with pytest.raises(InputError, match="of the scenario other"):
        compare(
            synthetic.save(tmp_path / "a", trials()), synthetic.save(tmp_path / "b", crash, scenario="other")
        )


@pytest.mark.parametrize("tolerance", ["-0.1", "nan", "inf", "20", "0,2", "", "a fifth"])
def test_a_bad_tolerance_is_named(tolerance):
    with pytest.raises(InputError, match="--tolerance"):
        command.compare(FORMAT_1, FORMAT_1, tolerance)


def test_a_missing_or_damaged_folder_is_named(compare, tmp_path):
    with pytest.raises(InputError, match="nowhere: not a run folder"):
        compare(tmp_path / "nowhere", FORMAT_1)
    base = synthetic.save(tmp_path / "cut", trials())
    (trial_folders(base)[0] / "clients.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"clients\.parquet: cannot be read"):
        compare(base, FORMAT_1)
