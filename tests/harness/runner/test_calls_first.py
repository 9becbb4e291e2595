"""Two-phase commit between an authorisation and its capture, in whole runs."""

import pytest

from harness.scenario.file import load_scenario
from harness.systems.needs import obstacle
from harness.systems.table import CATALOG
from tests.support.card_first import WORKLOAD
from tests.support.running import PATIENT, indoubt, points, url, urls

LOAD = 'load = { rate = 20, warmup = 0, duration = "600ms" }\nreader.rate = 0\n'


@pytest.fixture
def sale(tmp_path, servers):
    def sale(text, *words, command="run", **options):
        (tmp_path / "w.toml").write_text(WORKLOAD)
        (tmp_path / "s.toml").write_text(f'workload = "w.toml"\n{LOAD}{text}')
        env = urls(servers) | {"INDOUBT_SERVER_CARDS_API_DB_URL": url(servers["log"])}
        return indoubt(command, tmp_path / "s.toml", *words, out=tmp_path / "run", env=env, **options)

    return sale


def test_no_lock_is_held_through_a_call_and_each_hold_is_captured_or_void(sale):
    text = (
        'protocols = ["2pc"]\nparams.sold_out.chance = 0.3\nstore.cards.api.errors = { 429 = 0.2, 500 = 0.2 }'
    )
    done = sale(text, sets=PATIENT, checked=True)

    assert done.verdicts == {"2pc": "consistent"}, done.output
    assert [invariant["holds"] for invariant in done.of("2pc")["invariants"]] == [True]
    (history,) = done.histories
    assert set(history.witnesses.query("store == 'cards'")["verb"]) == {"do", "confirm", "undo"}
    events = history.events.query("process == 'coordinator'").sort_values("t_s", kind="stable")
    shown = events[events["point"].isin(["after-log-call", "after-call", "before-step", "after-commit"])]
    stories = {tuple(own["point"]) for _, own in shown.groupby("op_id", observed=True)}
    assert stories == {
        ("after-log-call", "after-call", "before-step", "after-commit", "after-call"),
        ("after-log-call", "after-call", "before-step", "after-call"),
    }


def test_a_crash_leaves_no_hold_that_is_neither_captured_nor_void(sale):
    names = "before-recovery-undo-call", "after-recovery-confirm-call", "before-log-parked", "after-log-call"
    done = sale('protocols = ["2pc"]', *points(*names, "before-send-follow-ups"), command="crash")

    assert [trial["verdict"] for trial in done.trials] == ["consistent"] * 5, done.output
    assert all(fault["fired"] for trial in done.trials for fault in trial["faults"])
    assert all(trial["invariants"][0]["holds"] for trial in done.trials)


def test_with_no_intent_a_crash_leaves_a_hold(sale):
    text = 'protocols = ["2pc-no-intent"]\nsettle.timeout = "1s"'
    done = sale(text, *points("after-first-calls"), command="crash")

    assert done.verdicts == {"2pc-no-intent": "violated"}, done.output
    assert done.trials[0]["remains"][0]["steps"] == {"authorise": "unconfirmed", "order": "missing"}


def test_a_refused_capture_parks_its_operation_with_the_order_standing(sale):
    text = """
        params.expired.chance = 0.3
        design.first.protocol = "2pc"
        design.last = { protocol = "2pc", variant = "card-last" }
        design.saga.protocol = "saga-direct"
    """
    done = sale(text, sets=PATIENT)

    assert [trial["verdict"] for trial in done.trials] == ["violated"] * 3, done.output
    assert len({trial["violations"]["parked"] for trial in done.trials}) == 1
    for trial, history in zip(done.trials, done.histories, strict=True):
        parked = history.trial.evidence.parked
        assert trial["outcomes"]["unknown"] == len(parked) > 0
        assert trial["outcomes"]["committed"] == trial["applied"] > 0
        assert all(reason.startswith("authorise: ") for reason in parked.values())
        assert [each["steps"] for each in trial["remains"]] == [
            {"authorise": "unconfirmed", "order": "stands"}
        ]


CALL = '[[step]]\nname = "{}"\nstore = "cards"\ndo = "SELECT 1 AS receipt"\n'
ORDER = '[[step]]\nname = "order"\nstore = "shop"\ndo = "SELECT :receipt"\nundo = []\n'
FIRST, SECOND, LAST = CALL.format("a") + "undo = []\n", CALL.format("b") + "undo = []\n", CALL.format("c")


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        ([FIRST, SECOND, ORDER], None),
        ([FIRST, LAST], None),
        ([FIRST, ORDER, LAST], None),
        ([FIRST, ORDER, SECOND, LAST], 'steps "b" and "c" both call an API store'),
    ],
)
def test_any_number_of_calls_can_go_first_and_only_one_last(tmp_path, steps, why):
    stores = """
        store.shop = { engine = "postgres", setup = "CREATE TABLE t (n int)" }
        store.cards = { engine = "postgres", setup = "CREATE TABLE t (n int)", api = {} }
    """
    (tmp_path / "w.toml").write_text("\n".join([stores, *steps]))
    (tmp_path / "s.toml").write_text('workload = "w.toml"\nprotocols = ["2pc", "sqlalchemy", "dbos"]')
    ours, *peers = map(obstacle, load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG).plans)
    assert why in ours if why else ours is None
    assert peers == ["this peer calls no API store"] * 2
