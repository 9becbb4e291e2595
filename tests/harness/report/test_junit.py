from xml.etree import ElementTree

import pytest

from harness.report import write_report
from harness.report.junit import junit
from tests.harness.report import studies
from tests.harness.report.synthetic import save, trial


def outcomes(suite):
    return [(case.get("classname"), case.get("name"), *(part.tag for part in case)) for case in suite]


def suite_of(folders):
    report = write_report(folders)
    (suite,) = ElementTree.fromstring(junit(report.decision))
    return report, suite


@pytest.mark.parametrize("study", ["all_miss", "one_violation", "partial_crash", "sweeps", "outage"])
def test_each_trial_is_a_case_and_something_fails_exactly_when_the_status_is_not_0(tmp_path, study):
    report, suite = suite_of(getattr(studies, study)(tmp_path))
    names = [case[:2] for case in outcomes(suite) if case[1] != "the whole run"]
    assert len(set(names)) == len(names) == len(report.summary["trials"])
    failures, errors = int(suite.get("failures")), int(suite.get("errors"))
    assert report.exit_status == (1 if failures else 3 if errors else 0)
    assert (int(suite.get("tests")), failures + errors) == (len(suite), len(report.summary["exit_reasons"]))


def test_each_verdict_has_its_element_and_a_users_text_stays_text(tmp_path):
    odd = "<b> & \x1b[2J é"
    trials = [
        trial(1, "2pc", broken=True, design=odd),
        trial(2, "saga", unjudged=["a store was not read"]),
        trial(3, "dual-write", broken=True),
        trial(4, "dbos", ops=0, not_applicable="it has no such store"),
        trial(5, "saga-direct"),
    ]
    _, suite = suite_of([save(tmp_path, trials)])
    assert outcomes(suite) == [
        ("<b> &  [2J é", "transfer", "failure"),
        ("saga", "transfer", "error"),
        ("dual-write", "transfer", "system-out"),
        ("dbos", "transfer", "skipped"),
        ("saga-direct", "transfer"),
    ]
    assert "“debit” stands" in suite[0][0].text and "indoubt explain" in suite[0][0].text
