import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from harness.analysis.explain import explain
from harness.analysis.judging.decision import decide
from harness.cli import app
from harness.report import write_report
from harness.report.answer import answer
from harness.report.document import Chart
from harness.report.record.contents import Contents, Length
from harness.report.record.markdown import decision_record
from harness.runfolder.history import (
    Caveat,
    FaultRecord,
    InvariantRecord,
    KindRecord,
    StepRecord,
    trial_folders,
)
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.harness.analysis.planted import Planted
from tests.harness.report import synthetic
from tests.harness.report.answer.answered import study_of
from tests.harness.report.answer.test_with_objectives import ROUND_TRIPS, searched
from tests.harness.report.synthetic import printed

STORES = {"servers": {"postgres": "postgres", "far": "mysql"}, "store_servers": {"a": "postgres", "b": "far"}}
LONG_CAVEATS = [Caveat(text=f"Odd {letter}. " + "word " * 60) for letter in "abcdef"]  # it must be shortened


def outage(**saga):
    return synthetic.grid([({}, {"2pc": {}, "saga": saga})], 1, outage=True, ops=20, **STORES)


def record_of(trials, **fields):
    study = study_of(trials, **fields)
    charts, decision = [Chart(name, "A chart", "", "Its caption.") for name in "abc"], decide(study)
    return decision_record(Contents(study, decision, answer(study, decision), charts, Path()))


def test_it_has_its_parts_in_order_and_ends_with_on_call():
    trials = outage()
    trials[1].trial.unfinished_query = "SELECT op_id FROM open_sagas"
    text = record_of(trials)
    assert re.findall(r"^## (.*)", text, re.MULTILINE) == [
        "Context",
        "What was modelled",
        "Decision",
        "Where it flips, and why",
        "What you accept with each",
        "What was not tested",
        "What on-call will face",
    ]
    assert re.search(
        r"step +debit +--> credit\n +has an undo +no undo\n"
        r" +store +a +b\n +server +PostgreSQL +far \(MySQL\)",
        text,
    )
    on_call = text.partition("## What on-call")[2]
    assert re.search(
        r"Under 2pc, 1 operation held locks in doubt for up to 3.\d+ s; it healed itself within 700 ms",
        on_call,
    )
    for line in (
        "pg_prepared_xacts;",
        "XA RECOVER;",
        "FROM open_sagas;",
        "indoubt explain trials/002-saga t2-8",
    ):
        assert line in on_call


@pytest.mark.parametrize(
    ("fields", "words"), [({"broken": True}, "it needed a person"), ({"unjudged": ["no"]}, "not known")]
)
def test_on_call_is_not_told_that_damage_healed(fields, words):
    told = record_of(outage(**fields)).partition("Under saga, ")[2].partition("\n")[0]
    assert words in told and "healed itself" not in told


@pytest.mark.parametrize(
    ("switched_off", "said"), [(0, []), (1, ["Some trials left out back."]), (2, ["This run left out back."])]
)
def test_it_names_a_transaction_that_the_scenario_switched_off(switched_off, said):
    trials = outage()
    for planted in trials:
        planted.trial.kinds = [*planted.trial.kinds, KindRecord(name="back", steps=[])]
    for planted in trials[:switched_off]:
        planted.trial.scenario = {**planted.trial.scenario, "transaction.back.weight": 0}
    assert re.findall(r"\w+ \w+ left out back\.", record_of(trials)) == said


@pytest.mark.parametrize("filler", ["a " * 500, "메모" * 500, "word"])
def test_no_run_makes_it_too_long(filler):
    steps = [StepRecord(name=f"{n} {filler}", store="ab"[n % 2], undo=True) for n in range(30)]
    kinds = [KindRecord(name=f"{n} {filler}", steps=steps) for n in range(9)]
    cases = [({"case": f"{n} {filler}"}, {f"p{p}": {} for p in range(3)}) for n in range(2)]
    trials = synthetic.grid(
        cases, 1, ops=4, slo={"success": 0.1}, kinds=kinds, about=filler, workload_about=filler
    )
    for planted in trials:
        planted.trial.faults = [
            FaultRecord(kind="kill", target="x", fired=True, struck_s=2, words=f"{n} {filler}")
            for n in range(9)
        ]
    caveats = [Caveat(text=f"Odd {letter}. {filler}") for letter in "abcdefgh"]
    text = record_of(trials, scenario=filler, caveats=caveats)
    assert len(text.split()) <= 800 and len(text) < 8000
    assert 1 <= text.count("![") <= 2
    assert "Odd a" in text and re.search(r"The full report has \d+ more", text)
    assert "## What on-call will face" in text


def test_each_of_four_searches_keeps_its_limits_when_the_record_is_cut():
    names, trials = ("one", "two", "three", "four"), []
    for name in names:
        trials += searched("network.rtt", 0.001, 0.2, ROUND_TRIPS, len(trials) + 1, case=name)
    text = record_of(trials, caveats=LONG_CAVEATS)
    assert "The full report has" in text
    assert all(f"**{name.title()}**: saga meets" in text for name in names)


@pytest.fixture(scope="module")
def seven(tmp_path_factory):
    """A report with seven findings."""
    trials = []
    for name in "abcdefg":
        trials += searched("network.rtt", 0.001, 0.2, ROUND_TRIPS, len(trials) + 1, case=f"case {name}")
    return write_report([synthetic.save(tmp_path_factory.mktemp("seven"), trials)])


@pytest.mark.parametrize("points", [1, 2, 6])
def test_the_findings_that_it_gives_and_those_that_it_counts_add_up(seven, points):
    contents = Contents(seven._study, seven._decision, seven.answer, [], Path())
    (flips,) = [each for each in contents.sections(Length(points, 40, 0)) if "flips" in each.title]
    *given, rest = flips.blocks[-1].points
    assert rest.text == f"The full report has {7 - len(given)} more."


def test_the_full_report_has_the_findings_that_others_only_count(seven):
    assert "The full report has 3 more." in printed(seven)
    for name in ("report.html", "report.md"):
        text = seven.path.with_name(name).read_text()
        assert "The full report" not in text
        assert "Case g" in text.partition("3 more findings")[2].partition("</details>")[0]


def test_shortening_keeps_the_processes_of_both_protocols():
    trials = outage()
    for planted, count in zip(trials, (4, 7), strict=True):
        planted.trial.cost.processes = [f"process {n}" for n in range(count)]
    text = record_of(trials, caveats=LONG_CAVEATS)
    assert "to keep running: 4 for 2pc and 7 for saga." in text


def test_users_text_stays_text():
    name = "<b>![x](y)`\n# z\x1b"
    kinds = [KindRecord(name=name, steps=[StepRecord(name=name, store=store) for store in "ab"])] * 2
    trials = synthetic.grid(
        [({"case": name}, {"saga": {}})], 1, ops=4, workload=name, workload_about=name, kinds=kinds
    )
    text = record_of(trials, scenario=name, caveats=[Caveat(text=name)])
    prose = "\n".join(line for line in text.splitlines() if not line.startswith("    "))
    assert "&lt;b&gt;" in prose
    assert not re.search(r"<b>|!\[x\]|^# z|(?<!\\)`", prose, re.MULTILINE) and "\x1b" not in text


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """Both runs have a t2-8, and only the second one's is a violation."""
    root = tmp_path_factory.mktemp("joined")
    runs = [synthetic.save(root / "a", outage()), synthetic.save(root / "it's  $b *", outage(broken=True))]
    for trial in trial_folders(runs[1]):
        (trial / "scenario.toml").write_text('workload = "transfer"\nprotocols = ["saga"]\n')
    return write_report(runs, root / "out")


def test_the_page_the_terminal_and_the_record_give_one_answer(joined):
    texts = [printed(joined), *(joined.path.with_name(n).read_text() for n in ("decision.md", "report.md"))]
    for text in texts:
        for words in (joined.answer.headline, joined.answer.sure, joined.answer.compared):
            assert words in " ".join(text.replace("\\", "").split())
    assert len(printed(joined).splitlines()) < 40
    assert all((joined.path.parent / name).exists() for name in re.findall(r"\]\((.*?)\)", texts[1]))


@pytest.mark.parametrize("where", ["terminal", "report.md", "decision.md"])
def test_every_command_runs_as_printed(joined, where, monkeypatch):
    monkeypatch.chdir(joined.path.parent)
    text = printed(joined) if where == "terminal" else Path(where).read_text()
    results = []
    for line in re.findall(r"^ +(indoubt .*)", text, re.MULTILINE):
        _, name, *arguments = shlex.split(line)
        given = get_command(app).commands[name].make_context(name, arguments).params
        if name == "explain":
            results.append("violation partial" in explain(Path(given["folder"]), given["operation"]))
        else:
            results += [plan.protocol for plan in load_scenario(given["scenario"], catalog=CATALOG).plans]
    assert results[-2:] == [True, "saga"]


def test_an_id_under_a_broken_invariant_is_explained_as_one_that_breaks_it(tmp_path):
    planted = Planted().op("t1-1", did="do0 do1").op("t1-10", did="do0 do1", params={"memo": "메모"})
    planted.trial.evidence.invariants = [
        InvariantRecord(name="paid", holds=False, detail="a: t1-77; a: t1-10, 5")
    ]
    text = printed(write_report([synthetic.save(tmp_path, [planted])]))
    assert re.findall(r"indoubt explain \S+ (\S+)", text) == ["t1-10"]
    assert "violation invariant (its id is in a row that breaks “paid”)" in explain(tmp_path, "t1-10")
    assert "it may have had a part" in explain(tmp_path, "t1-1")
    assert '{"memo": "메모"}' in explain(tmp_path, "t1-10")
