"""`store.NAME.api`, `store.NAME.isolation` and a step's row counts in a workload file."""

import re
import statistics

import pytest

from workloads.errors import InputError
from workloads.latency import Latency
from workloads.model import Api
from workloads.stores import api_keys

API = '{ latency = { p50 = "80ms", p99 = "400ms" }, lost_replies = 0.02 }'
FILE = f"""
[store.shop]
engine = "postgres"

[store.Card]
engine = "mysql"
api = {API}

[[transaction]]
name = "buy"
step = [
    {{ name = "order", store = "shop", do = "SELECT 1", undo = [] }},
    {{ name = "pay", store = "card", do = "SELECT 2" }},
]

[[transaction]]
name = "refund"
step = [{{ name = "give", store = "card", do = "SELECT 3" }}]
"""


def test_an_api_store_has_a_server_of_its_own_and_its_steps_know_their_longest_wait(workload_of):
    workload = workload_of(FILE)
    assert workload.stores["Card"].api == Api(Latency(0.08, 0.4), lost_replies=0.02, idempotent=True)
    assert (workload.own_stores, workload.api_stores) == (["shop"], ["Card"])
    assert [store.default_server for store in workload.stores.values()] == ["postgres", "card-api-db"]
    order, pay = workload.kinds[0].transaction.steps
    assert (order.api, order.latency_s, pay.api) == (False, 0, True)
    assert pay.latency_s == pytest.approx(1.048, abs=0.001)


def test_errors_isolation_and_confirm_rows_reach_the_steps(workload_of):
    text = FILE.replace("undo = []", 'undo = [], confirm = "SELECT 4", confirm_rows = 1')
    text = text.replace("lost_replies", "errors.429 = 0.5, errors.500")
    workload = workload_of(text, overrides={"store.shop.isolation": "REPEATABLE-READ"})
    order, pay = workload.kinds[0].transaction.steps
    assert (order.isolation, order.confirm.rows, pay.isolation) == ("repeatable read", 1, "read committed")
    assert workload.stores["Card"].api.errors == ((429, 0.5), (500, 0.02))


def test_an_empty_table_is_a_provider_that_answers_at_once(workload_of):
    assert workload_of(FILE.replace(API, "{}")).stores["Card"].api == Api(Latency(0, 0), 0, True)


@pytest.mark.parametrize(
    ("key", "value", "latency"),
    [
        ("idempotent", False, {"latency.p50": "80ms", "latency.p99": "400ms"}),
        ("latency.p99", "2s", {"latency.p50": "80ms"}),
        ("latency", "10ms", {}),
    ],
)
def test_a_change_to_one_key_keeps_the_others(workload_of, key, value, latency):
    store = workload_of(FILE, overrides={f"store.card.api.{key}": value}).stores["Card"]
    assert api_keys(store) == {"lost_replies": 0.02, "idempotent": True, **latency, key: value}


@pytest.mark.parametrize("p99_s", [0.08, 0.4, 8])
def test_the_mean_is_that_of_the_draws(p99_s):
    latency = Latency(0.08, p99_s)
    drawn = statistics.fmean(latency.at((n + 0.5) / 50_000) for n in range(50_000))
    assert latency.mean_s == pytest.approx(drawn, rel=0.001)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (API, "true", 'store.Card.api: must be a table, such as { latency = "80ms" }, not true'),
        ('"mysql"', '"redis"', "store.Card.api: an API store's steps are SQL"),
        ("lost_replies", "lost_reply", 'unknown key "lost_reply"; did you mean "lost_replies"?'),
        ("0.02", "2", "store.Card.api.lost_replies: must be a number from 0 to 1, not 2"),
        ("lost_replies = 0.02", 'idempotent = "no"', "api.idempotent: must be true or false"),
        (', p99 = "400ms"', "", "store.Card.api.latency.p99: is missing"),
        ("p99", "p95", 'api.latency.p95: unknown key "p95"'),
        ('"80ms"', '"0ms"', "api.latency.p50: must be more than zero"),
        ('"400ms"', "4000", "api.latency.p99: must be at most 10,000 times p50"),
        ("lost_replies = 0.02", "errors = 0.1", "api.errors: must be a table of shares by status"),
        (
            "lost_replies = 0.02",
            "errors.404 = 0.1",
            "api.errors.404: must be the status 429, or one from 500",
        ),
        ("lost_replies = 0.02", "errors.500 = 2", "api.errors.500: must be a number from 0 to 1, not 2"),
        (
            "lost_replies = 0.02",
            "errors = { 429 = 0.6, 503 = 0.5 }",
            "api.errors: its shares of the calls add up to 1.1",
        ),
        (
            '"postgres"',
            '"postgres"\nisolation = "serialisable"',
            'shop.isolation: unknown isolation level "serialisable"; did you mean "serializable"?',
        ),
        (
            '"postgres"',
            '"redis"\nisolation = "serializable"',
            "shop.isolation: Redis has no isolation levels",
        ),
        ("undo = []", "undo = [], confirm_rows = 1", "order.confirm_rows: needs a confirm"),
        (
            '"SELECT 2"',
            '"INSERT IGNORE t SET n = 1 ON DUPLICATE KEY UPDATE n = 2", rows = 1',
            "pay.rows: MySQL counts a row",
        ),
        ('"refund"', '"refund"\nbystander = true', 'goes straight to a database, and "Card" is an API store'),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_key_and_the_cause(workload_of, old, new, message):
    with pytest.raises(InputError, match=f"w.toml: .*{re.escape(message)}"):
        workload_of(FILE.replace(old, new))
