"""Whatever was run, every view gives one conclusion, and figures that the saved trials bear out.

STUDIES=300 in the environment tries more seeds.
"""

import html
import json
import math
import os
from collections import defaultdict
from statistics import fmean, geometric_mean

import pandas as pd
import pytest

from harness.analysis.evidence import EVIDENCE
from harness.report import write_report
from harness.report.document import Table
from harness.report.words.figures import heading
from tests.harness.report.random_study import DESIGNS, random_study
from tests.harness.report.synthetic import printed

POOLED = {
    "operations": sum,
    "unanswered": sum,
    "success": fmean,
    "reply_p50": geometric_mean,
    "reply_p99": geometric_mean,
    "exposed_max": max,
}


def measured(folder):
    """A trial's figures, from its files and with none of the product's code."""
    trial = json.loads((folder / "trial.json").read_text())
    clients = pd.read_parquet(folder / "clients.parquet").query("kind == 0")
    failed = clients.outcome == "unknown"
    took_s = clients.answered_s - clients.scheduled_s
    replies = sorted(1000 * took_s.mask(failed, took_s.clip(lower=trial["timeout_s"])))
    events = pd.read_parquet(folder / "events.parquet")
    visible = events[events.mark.isin(["applied", "committed"])].groupby("op_id").t_s
    whole = trial["evidence"]["invariants"][0]["holds"]
    return trial, {
        "operations": len(clients),
        "unanswered": failed.sum(),
        "success": 1 - failed.mean(),
        "reply_p50": replies[math.ceil(0.5 * len(replies)) - 1],
        "reply_p99": replies[math.ceil(0.99 * len(replies)) - 1],
        "exposed_max": 1000 * (visible.max() - visible.min()).max() if whole else math.nan,
    }


def settings_of(folders):
    """For each setting that was run, each design's pooled figures."""
    found = defaultdict(lambda: defaultdict(list))
    for run, folder in enumerate(folders):
        for trial, figures in map(measured, sorted(folder.glob("trials/*"))):
            if not trial["not_applicable"]:
                apart = run if trial["search"] else None  # each run's search is its own
                found[json.dumps(trial["settings"]), trial["rate_per_s"], apart][trial["design"]].append(
                    figures
                )
    return [
        {design: {name: pooled(name, own) for name in POOLED} for design, own in designs.items()}
        for designs in found.values()
    ]


def pooled(name, repeats):
    values = [figures[name] for figures in repeats]
    return None if any(map(math.isnan, values)) else POOLED[name](values)


def is_of(setting, shown):
    """Whether every figure, by design and name, is this setting's."""
    return all(
        design in setting and setting[design][name] in (None, pytest.approx(value, rel=1e-3, abs=1e-3))
        for (design, name), value in shown.items()
    )


def figures_in(table):
    names = {heading(EVIDENCE[name]): name for name in POOLED}
    return {
        (column.design, names[label.text]): next(iter(cell.numbers.values()))
        for label, *cells in table.rows
        for column, cell in zip(table.head[1:], cells, strict=True)
        if label.text in names and cell.numbers
    }


def plain(text):
    return " ".join(text.replace("\\", "").replace("*", "").split())


@pytest.fixture(scope="module", params=range(int(os.environ.get("STUDIES", "6"))))
def study(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    folders, violated = random_study(request.param, folder)
    return write_report(folders, folder / "report"), settings_of(folders), violated


def test_every_view_gives_the_same_conclusion(study):
    report, _, _ = study
    recommendation = json.loads(report.path.with_name("summary.json").read_text())["recommendation"]
    headline, support = report.document.answer.headline, report.document.answer.support
    assert recommendation["reason"] == f"{headline} {support}".rstrip()
    page, record = html.unescape(report.path.read_text()), report.path.with_name("decision.md").read_text()
    for view in (page, record, printed(report)):
        assert plain(headline) in plain(view)
        assert plain(support) in plain(view)
    assert recommendation["conclusion"] == report.decision.conclusion.kind
    assert headline.startswith("Choose ") == (recommendation["design"] is not None)
    assert recommendation["design"] in (None, headline.removeprefix("Choose ").removesuffix("."))


def test_the_conclusion_agrees_with_what_was_planted(study):
    report, settings, violated = study
    conclusion = report.decision.conclusion
    ran = {design for setting in settings for design in setting if design in DESIGNS}
    assert {name for name, each in report.decision.safety.items() if each.verdict == "violated"} == violated
    assert (conclusion.kind == "unsafe") == (bool(ran) and ran <= violated)
    if conclusion.kind in ("choose", "either"):
        assert ran - violated >= set(conclusion.designs)
        for design in conclusion.designs:
            assert any(each[design]["reply_p50"] <= 100 for each in settings if design in each)
    if conclusion.kind == "none":
        assert all(each[d]["reply_p50"] > 100 for each in settings for d in each if d in ran - violated)


def test_figures_side_by_side_are_those_of_one_setting(study):
    report, settings, _ = study
    tables = [b for b in report.document.blocks if isinstance(b, Table) and b.name.startswith("accepted-")]
    shown = [figures_in(table) for table in tables]
    shown += [
        {
            (design, name): estimate["value"]
            for design, own in comparison["protocols"].items()
            for name, estimate in own["estimates"].items()
            if name in POOLED
        }
        for comparison in report.summary["comparisons"]
    ]
    assert any(shown) == bool(settings)
    for figures in filter(None, shown):
        assert any(is_of(setting, figures) for setting in settings), figures
