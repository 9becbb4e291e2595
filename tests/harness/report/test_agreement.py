"""Random studies: every form of the report gives one conclusion, and the saved trials' figures."""

import html
import json
import random
import re
import shutil
from statistics import fmean, geometric_mean

import pandas as pd
import pytest

from harness.analysis.evidence import EVIDENCE
from harness.report import write_report
from harness.report.document import Table
from harness.report.words.keys import setting_name
from harness.runfolder.records import SearchPlace, SearchRange
from tests.harness.report import synthetic
from tests.harness.report.reading import figures, rows

DESIGNS = {"2PC, card first": "2pc", "2PC, card last": "2pc", "saga": "saga"}
SPAN = SearchRange(key="load.rate", easy=10, hard=11)
SEEDS = range(12)


def random_run(chance, folder, designs, slo):
    """A run in which every trial has a speed of its own, so that a figure shows which trials it is from."""
    trials, usual = [], {design: chance.choice([10, 10, 900]) for design in designs}
    for case in ("near", "far")[: chance.randint(1, 2)]:
        shape, outage = chance.choice(["one", "one", "sweep", "search"]), chance.random() < 0.3
        searched = shape == "search" and bool(slo)
        for rate in [None] if shape == "one" else [10, 11]:
            fields = {"settings": {"case": case} | ({"load.rate": rate} if rate else {}), "slo": slo}
            if searched:
                fields |= {"search": SearchPlace(range=SPAN, value=rate), "adaptive": True}
            for design in designs:
                ms = usual[design] if chance.random() < 0.7 else 910 - usual[design]
                for repeat in range(2):
                    own = {"design": design, "repeat": repeat, "broken": chance.random() < 0.04} | fields
                    number = len(trials) + 1
                    trials.append(synthetic.trial(number, DESIGNS[design], ms, outage, ops=12, **own))
    synthetic.save(folder, trials, scenario=folder.name)
    if chance.random() < 0.15:
        shutil.rmtree(chance.choice(sorted(folder.glob("trials/*"))))
    return folder


@pytest.fixture(scope="module", params=SEEDS)
def report(request, tmp_path_factory):
    chance, folder = random.Random(request.param), tmp_path_factory.mktemp("random")
    designs = chance.sample(sorted(DESIGNS), chance.choice([2, 2, 3]))
    slo = {"reply_p50": 0.2} if chance.random() < 0.85 else {}
    names = ["first", "second"] if chance.random() < 0.2 else ["first"]
    return write_report([random_run(chance, folder / name, designs, slo) for name in names], folder / "out")


def plain(text):
    return " ".join(html.unescape(text).replace("\\", "").replace("**", "").split())


def test_the_page_the_record_the_terminal_and_the_summary_give_one_conclusion(report):
    folder, conclusion = report.path.parent, report.decision.conclusion
    saved = json.loads((folder / "summary.json").read_text())["recommendation"]
    assert (saved["conclusion"], saved["design"]) == (conclusion.kind, conclusion.chosen)
    assert saved["protocol"] == DESIGNS.get(saved["design"])
    page = re.sub(
        "<.*?>", "", re.search('<p class="headline">.*?</div>', report.path.read_text(), re.DOTALL)[0]
    )
    assert plain(page) == saved["reason"]
    assert plain((folder / "decision.md").read_text().split("\n\n")[1]) == saved["reason"]
    assert plain(synthetic.printed(report).split("\n\n")[0]) == saved["reason"]
    violated = {each["design"] for each in report.summary["trials"] if each["verdict"] == "violated"}
    if conclusion.kind in ("choose", "either", "depends"):
        assert violated.isdisjoint(conclusion.designs)
        assert all(design in report.document.answer.headline for design in conclusion.designs)


def from_the_files(folders):
    """Returns some figures of these trials, computed from their saved clients alone."""
    p50s, longest, successes, operations, unanswered = [], [], [], 0, 0
    for folder in folders:
        clients = pd.read_parquet(folder / "clients.parquet").query("kind == 0")
        failed = clients["outcome"] == "unknown"
        times_ms = 1000 * (clients["answered_s"] - clients["scheduled_s"])
        times_ms = sorted(times_ms.mask(failed, times_ms.clip(lower=5000)))  # a failure takes the timeout
        p50s.append(times_ms[(len(times_ms) - 1) // 2])
        longest.append(times_ms[-1])
        successes.append(1 - failed.mean())
        operations, unanswered = operations + len(clients), unanswered + failed.sum()
    return {
        "reply_p50": geometric_mean(p50s),
        "reply_max": max(longest),
        "success": fmean(successes),
        "operations": operations,
        "unanswered": unanswered,
    }


def by_setting(report):
    """Returns the figures of each design at each setting, by the setting's name and then the design's."""
    study, folders = report.decision.study, {}
    for trial in study.trials:
        saved = json.loads((trial.folder / "trial.json").read_text())
        place = trial.run, json.dumps(saved["settings"]), setting_name(study.labels[trial], trial)
        folders.setdefault(place, {}).setdefault(saved["design"], []).append(trial.folder)
    found = {
        name: {design: from_the_files(own) for design, own in designs.items()}
        for (_, _, name), designs in folders.items()
    }
    assert len(found) == len(folders)  # no two settings have one name
    return found


def test_figures_side_by_side_are_of_one_setting_and_equal_those_of_the_saved_trials(report):
    truth, checked = by_setting(report), 0
    for table in (each for each in report.document.blocks if isinstance(each, Table)):
        if table.name.startswith("accepted-"):
            (setting,) = (own for name, own in truth.items() if table.title.endswith(f"({name})"))
            labels = [row[0].text.lower() for row in table.rows]
            for name in next(iter(setting.values())):
                if EVIDENCE[name].label in labels:
                    wanted = {design: own[name] for design, own in setting.items()}
                    assert figures(report, table.name, EVIDENCE[name].label) == pytest.approx(wanted, 1e-3)
                    checked += 1
        elif table.name in ("comparison", "clients", "worst-cases"):
            for row in rows(report, table.name):
                cells = {heading.lower(): cell for heading, cell in row.items()}
                for name, wanted in truth[row["Setting"].text][row["Design"].text].items():
                    if cell := cells.get(EVIDENCE[name].label):
                        assert next(iter(cell.numbers.values())) == pytest.approx(wanted, 1e-3)
                        checked += 1
    assert checked
