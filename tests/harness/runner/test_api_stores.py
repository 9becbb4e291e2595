"""A card provider in whole runs: its faults, its record, and the figures that come of them."""

import pandas as pd
import pytest

from harness.faults.network import rtt_s
from harness.scenario.file import load_scenario
from harness.systems.needs import obstacle
from harness.systems.table import CATALOG
from tests.support.running import indoubt, points, url, urls

CHECKOUT = """
workload = "card-checkout"
reader.rate = 0
store.cards.api = { latency = "100ms", lost_replies = 0.1 }
tuning.call_timeout = "1100ms"
"""


@pytest.fixture
def checkout(tmp_path, servers):
    def checkout(text, command="run", *words, own_server=False):
        (tmp_path / "s.toml").write_text(CHECKOUT + text)
        env = urls(servers) | ({} if own_server else {"INDOUBT_SERVER_CARDS_API_DB_URL": url(servers["log"])})
        out = None if command == "doctor" else tmp_path / "run"
        return indoubt(command, tmp_path / "s.toml", *words, out=out, env=env)

    return checkout


@pytest.mark.parametrize("protocol", ["2pc", "saga"])
async def test_each_card_is_charged_once_whatever_befalls_the_provider(drive, tmp_path, protocol):
    """Its clients give up on each operation that meets a fault."""
    (tmp_path / "s.toml").write_text(CHECKOUT)
    sets = "load.timeout=700ms", "store.cards.api.lost_replies=0.3", "params.declined.chance=0"
    async with drive(tmp_path / "s.toml", protocol, *sets, breakable=True) as run:
        await run.send(4)
        for fault in (
            ("partition", "api:cards", "before-call"),
            ("kill", "api:cards"),
            ("pause", "api:cards"),
            ("kill", "cards-api-db"),
        ):
            await run.strike(*fault)
            await run.send()
            await run.heal()
    trial, card, own = run.summary, run.summary["apis"]["cards"], run.operations
    assert trial["verdict"] == "consistent"
    assert card["repeats"] >= card["lost_replies"] > 0
    assert (card["applied"], card["applied_twice"], card["applied_partial"]) == (trial["applied"], 0, 0)
    assert card["applied_unknown"] == (own["applied"] & (own["outcome"] == "unknown")).sum() > 0
    assert not {"api:cards", "cards-api-db"} & {*trial["cost"]["processes"]}
    assert protocol != "2pc" or trial["locked_ms"]["p50"] > 100


def test_a_call_whose_answer_is_dropped_on_its_way_is_charged_once(checkout):
    """Nothing else may take that answer first: no other fault, no timeout, and not the provider."""
    text = """
        load = { rate = 4, warmup = 0, duration = "500ms", timeout = "1m" }
        fault = [{ kind = "drop-reply", target = "api:cards", at = 0 }]
    """
    words = (
        "--set",
        "store.cards.api.lost_replies=0",
        "--set",
        "tuning.call_timeout=20s",
        "--set",
        "tuning.retry_budget=1m",
    )
    done = checkout(text, "run", *words)
    assert (done.status, done.verdicts) == (0, {"2pc": "consistent", "saga": "consistent"}), done.output
    for trial in done.trials:
        card = trial["apis"]["cards"]
        assert trial["faults"][0]["fired"] and card["repeats"] > 0
        assert (card["applied"], card["applied_twice"], card["applied_partial"]) == (trial["applied"], 0, 0)
        assert trial["time_split"]["typical"]["parts_ms"]["api"] > 0


def test_without_keys_each_lost_answer_is_a_second_charge(checkout):
    text = """
        protocols = ["saga"]
        variant = "no-keys"
        load = { rate = 20, warmup = 0, duration = "400ms", timeout = "1m" }
        tuning.retry_budget = "1m"
    """
    done = checkout(text, "run", "--set", "store.cards.api.lost_replies=0.3")
    trial = done.of("saga")
    witnesses = pd.read_parquet(done.folder / "trials/001-saga/witnesses.parquet")
    charges = witnesses[witnesses["store"] == "cards"]["op_id"].value_counts()
    assert (
        trial["apis"]["cards"]["applied_twice"] == trial["violations"]["duplicate"] == (charges > 1).sum() > 0
    )
    # A call that is only slow is charged twice too, with no answer lost.
    events = pd.read_parquet(done.folder / "trials/001-saga/events.parquet")
    lost = {*events[events["mark"] == "withheld"]["op_id"]} & {*charges[charges > 1].index}
    story = indoubt("explain", done.folder, min(lost)).output
    assert "answer lost" in story and "since that API ignores keys" in story, story


def test_the_doctor_tries_the_providers_steps_and_warns_of_one_without_keys(checkout):
    done = checkout('variant = "no-keys"', "doctor")
    assert done.status == 0, done.output
    for words in (
        "cards-api-db: scratch databases can",
        "every step and undo ran",
        "api.idempotent is false",
    ):
        assert words in done.output


def test_the_networks_round_trip_is_no_part_of_a_call(tmp_path):
    (tmp_path / "s.toml").write_text(f'{CHECKOUT}network = {{ rtt = "30ms", local_rtt = "1ms" }}')
    setting = load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG).plans[0].setting
    links = [("coordinator", "api:cards"), ("service:orders", "api:cards"), ("api:cards", "cards-api-db")]
    assert [rtt_s(setting, *link) for link in links] == [0, 0, 0]


def test_a_crash_after_the_charge_is_survived_only_with_an_intent(checkout):
    text = """
        protocols = ["2pc", "saga-direct", "2pc-no-intent"]
        load = { rate = 4, warmup = 0, duration = "500ms", timeout = "1m" }
        fault = [{ kind = "kill", target = "coordinator", point = "after-call", for = "200ms" }]
    """
    done = checkout(text)
    verdicts = {"2pc": "consistent", "saga-direct": "consistent", "2pc-no-intent": "violated"}
    assert (done.status, done.verdicts) == (0, verdicts), done.output
    assert done.of("2pc-no-intent")["apis"]["cards"]["applied_partial"] > 0
    unanswered = done.of("2pc")["apis"]["cards"]["applied_unknown"]
    assert (
        pd.read_csv(done.folder / "tables/providers.csv")["Took effect, and the client got no answer"][0]
        == unanswered
        > 0
    )
    assert done.of("2pc-no-intent")["remains"][0]["steps"]["pay"] == "stands"


@pytest.mark.parametrize(
    ("protocols", "names"),
    [
        (["2pc"], ["after-log-intent", "before-recovery-answer", "before-recovery-rollback"]),
        (["saga", "choreography"], ["after-intent-commit", "after-call"]),
    ],
)
def test_a_crash_on_either_side_of_a_call_is_survived(checkout, protocols, names):
    done = checkout(f"protocols = {protocols}", "crash", *points(*names))
    assert [trial["verdict"] for trial in done.trials] == ["consistent"] * len(protocols) * len(names)
    assert all(fault["fired"] for trial in done.trials for fault in trial["faults"])


def test_a_timeout_never_gives_up_a_call_that_was_sent(checkout):
    text = """
        protocols = ["2pc", "saga", "saga-direct", "choreography"]
        step.pay.timeout = "1s"  # less than a lost answer is waited for
        tuning.retry_budget = "1m"
        load = { rate = 10, warmup = 0, duration = "600ms", timeout = "2m" }
    """
    done = checkout(text, "run", "--set", "store.cards.api.lost_replies=0.4")
    assert set(done.verdicts.values()) == {"consistent"}, done.output
    for trial in done.trials:
        card = trial["apis"]["cards"]
        assert card["lost_replies"] and card["applied"] == trial["outcomes"]["committed"] > 0


@pytest.mark.parametrize(
    ("step", "why"),
    [
        ('store = "cards"\ndo = "SELECT 1"', "both call an API store"),
        ('store = "shop"\ndo = "SELECT :receipt"', 'needs :receipt from step "pay"'),
    ],
)
def test_two_phase_commit_says_why_it_cannot_make_a_call_last(tmp_path, step, why):
    (tmp_path / "w.toml").write_text(f"""
        store.shop = {{ engine = "postgres", setup = "CREATE TABLE t (n int)" }}
        store.cards = {{ engine = "postgres", setup = "CREATE TABLE t (n int)", api = {{}} }}
        [[step]]
        name = "pay"
        store = "cards"
        do = "INSERT INTO t VALUES (1) RETURNING n AS receipt"
        [[step]]
        name = "next"
        {step}
    """)
    (tmp_path / "s.toml").write_text('workload = "w.toml"')
    two_phase, saga = load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG).plans
    assert why in obstacle(two_phase) and obstacle(saga) is None
