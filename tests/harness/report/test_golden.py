"""The report's prose. No other test reads its sentences."""

import pytest

from tests.harness.report import studies
from tests.harness.report.synthetic import printed

STUDIES = (
    studies.study,
    studies.all_miss,
    studies.one_violation,
    studies.join,
    studies.partial_crash,
    studies.sweeps,
    studies.checkout,
)


@pytest.mark.parametrize("study", STUDIES)
def test_the_record(reported, golden, study):
    golden(f"{study.__name__}.md", reported(study).path.with_name("decision.md").read_text())


def test_the_whole_report_of_a_real_run(reported, golden):
    golden("released.md", reported(studies.released).path.with_suffix(".md").read_text())


@pytest.mark.parametrize("study", [studies.released, studies.one_violation])
def test_the_terminal(reported, golden, study):
    report = reported(study)
    lines = printed(report).replace(str(report.path.parent), "RUN").splitlines()
    golden(f"{study.__name__}.txt", "".join(f"{line.rstrip()}\n" for line in lines))
