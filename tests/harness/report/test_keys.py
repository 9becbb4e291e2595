from types import SimpleNamespace

import pytest

from harness.analysis.reading.inputs import Inputs, read_inputs
from harness.analysis.skew import hottest_share
from harness.report.words.keys import key_cell
from tests.harness.analysis.planted import Planted

SKEW = "params.source.skew"


def trial(**keys):
    return SimpleNamespace(trial=Planted(scenario=keys).trial, inputs=Inputs())


@pytest.mark.parametrize(
    ("key", "value", "text", "numbers"),
    [
        ("network.rtt", "10ms", "10 ms", {"ms": 10}),
        ("network.rtt", 0.08, "80 ms", {"ms": 80}),
        ("server.far.rtt", "1.5s", "1.5 s", {"ms": 1500}),
        ("transaction.buy.step.credit.delay", "250ms", "250 ms", {"ms": 250}),
        ("load.rate", 1200.0, "1,200/s", {"per second": 1200}),
        ("params.refuse.chance", 0.025, "2.5%", {"fraction": 0.025}),
        ("params.source.uniform", [1, 1000], "1 to 1,000", {}),
        ("lock.key", "account/{account}", "account/{account}", {}),
        ("lock.fencing", False, "off", {}),
        (SKEW, 1, "1", {"": 1}),
    ],
)
def test_a_value_is_shown_in_its_unit(key, value, text, numbers):
    cell = key_cell(key, value, trial())
    assert (cell.text, cell.numbers) == (text, numbers)


@pytest.mark.parametrize(("accounts", "share"), [(3, "55%"), (1000, "13%")])
def test_a_skew_is_the_hottest_rows_share_within_its_own_range(accounts, share):
    assert key_cell(SKEW, 1, trial(**{"params.source.zipf": [1, accounts]})).text == share


@pytest.mark.parametrize("skew", [0, 0.8, 1, 1.5])
def test_the_share_of_a_large_range_is_its_exact_sum(skew):
    assert hottest_share(200_000, skew) == pytest.approx(1 / sum(n**-skew for n in range(1, 200_001)))


def test_a_parameter_is_named_after_the_table_in_which_it_picks_a_row(tmp_path):
    statements = (
        '["UPDATE public.seat SET n = :n\\n WHERE id = :place", "DELETE FROM orders WHERE id = :order"]'
    )
    (tmp_path / "workload.toml").write_text(f"[[transaction]]\n[[transaction.step]]\ndo = {statements}\n")
    assert read_inputs(tmp_path).tables == {"place": "seat"}
