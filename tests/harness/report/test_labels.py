import pytest

from harness.analysis.reading.inputs import read_inputs
from harness.report.labels import Labels, hottest_share
from tests.harness.report import synthetic
from tests.harness.report.answer.answered import study_of

SKEW = "params.source.skew"


@pytest.fixture(scope="module")
def labels():
    def trial(number, case, accounts, rtt):
        settings = {"case": case, SKEW: 1, "network.rtt": rtt}
        return synthetic.trial(
            number, "saga", ops=2, settings=settings, scenario={"params.source.zipf": [1, accounts]}
        )

    return Labels(study_of([trial(1, "few", 3, "1ms"), trial(2, "many", 1000, "10ms")]))


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("network.rtt", "10ms", "a 10 ms round trip"),
        ("network.rtt", 0.08, "an 80 ms round trip"),
        ("server.far.rtt", "1.5s", "a 1.5 s round trip to far"),
        ("step.credit.delay", "250ms", "a 250 ms delay in the credit step"),
        ("load.rate", 1200.0, "1,200 operations a second"),
        ("params.refuse.chance", 0.025, "“refuse” in 2.5% of operations"),
        ("params.refuse.chance", 0, "“refuse” in 0% of operations"),
        ("params.source.uniform", [1, 1000], "source from 1 to 1,000"),
        ("lock.kind", "none", "no lock"),
        ("lock.key", "account/{account}", "the lock key “account/{account}”"),
        ("lock.fencing", False, "fencing off"),
        ("saga.relays", 1, "1 relay"),
        ("postgres", "version 16", "postgres version 16"),
    ],
)
def test_a_value_is_put_in_the_users_words(labels, key, value, words):
    assert labels.phrase(key, value) == words


def test_a_skew_is_the_hottest_rows_share_within_its_own_case(labels):
    assert labels.setting({"case": "few", SKEW: 1}) == "few: the hottest account getting 55% of operations"
    assert labels.value(SKEW, 1, {"case": "many"}) == "13%"
    assert labels.phrase(SKEW, 1) == "a skew of 1 in source"


@pytest.mark.parametrize("skew", [0, 0.8, 1, 1.5])
def test_the_share_of_a_large_range_is_its_exact_sum(skew):
    assert hottest_share(200_000, skew) == pytest.approx(1 / sum(n**-skew for n in range(1, 200_001)))


def test_a_sentence_of_the_analysis_loses_its_keys(labels):
    text = labels.reworded("At “far: network.rtt = 1ms or 10ms”, it is unclear.")
    assert text == "At “far: a 1 ms or 10 ms round trip”, it is unclear."


def test_a_parameter_is_named_after_the_table_in_which_it_picks_a_row(tmp_path):
    statements = (
        '["UPDATE public.seat SET n = :n\\n WHERE id = :place", "DELETE FROM orders WHERE id = :order"]'
    )
    (tmp_path / "workload.toml").write_text(f"[[transaction]]\n[[transaction.step]]\ndo = {statements}\n")
    assert read_inputs(tmp_path).tables == {"place": "seat"}
