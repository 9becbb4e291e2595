"""Decimals, UUIDs, lists and delays: what is drawn, and what is refused."""

import json
import re
import statistics
from dataclasses import replace
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinators.model import Operation
from coordinators.stores import codec
from workloads.errors import InputError
from workloads.generators import generator
from workloads.schedule import Draw

FILE = """
[store.shop]
engine = "postgres"

[store.cache]
engine = "redis"

[params]
fee = { uniform = [0.1, 0.3], decimals = 2 }
id = { uuid = true }

[params.lines]
count = [0, 3]
each.sku = { zipf = [1, 50], skew = 1 }
each.price = { uniform = [1, 9], decimals = 2 }
each.note = { choice = ['a "b" \\ é'] }
each.tag = { uuid = true }

[[step]]
name = "pick"
store = "shop"
for_each = "lines"
delay = { p50 = "80ms", p99 = "400ms" }
do = "UPDATE stock SET sold = :price WHERE sku = :sku RETURNING shelf"
undo = "SELECT :shelf"

[[step]]
name = "bill"
store = "shop"
do = "SELECT :fee, :id"
"""


def drawn(workload, count=300, seed=1, prefix="op"):
    draw = Draw(workload, seed, prefix)
    return [json.loads(json.dumps(draw.at(seq)[1])) for seq in range(count)]


def lines(params):
    return json.loads(params["lines"], parse_float=Decimal)


def test_a_decimal_takes_every_value_from_end_to_end_and_keeps_its_digits(workload_of):
    workload = workload_of(FILE)
    transaction = workload.kinds[0].transaction
    fees = {codec.loads(codec.dumps(transaction.typed(params)))["fee"] for params in drawn(workload)}
    assert {repr(fee) for fee in fees} == {f"Decimal('0.{cents}')" for cents in range(10, 31)}


@given(st.lists(st.integers(1 - 2**63, 2**63 - 1), min_size=2, max_size=2), st.integers(0, 18), st.data())
def test_a_decimal_of_any_size_is_plain_digits_within_its_range(ends, places, data):
    text = generator({"uniform": sorted(ends), "decimals": places}, "")(
        data.draw(st.integers(0, 2**64 - 1)), 0
    )
    assert re.fullmatch(rf"-?\d+\.\d{{{places}}}" if places else r"-?\d+", text)
    assert min(ends) <= Decimal(text) <= max(ends)


def test_a_list_is_json_with_exact_numbers_and_no_uuid_repeats(workload_of):
    operations = drawn(workload_of(FILE))
    items = [item for params in operations for item in lines(params)]
    assert {len(lines(params)) for params in operations} == {0, 1, 2, 3}
    assert {item["price"].as_tuple().exponent for item in items} == {-2}
    assert {item["note"] for item in items} == {'a "b" \\ é'}
    ids = [params["id"] for params in operations] + [item["tag"] for item in items]
    assert len(set(ids)) == len(ids) and {UUID(id).version for id in ids} == {4}


def test_values_depend_only_on_the_seed(workload_of):
    def values(**options):
        return [params | {"op_id": ""} for params in drawn(workload_of(FILE), 20, **options)]

    assert values() == values(prefix="other") != values(seed=2)


def test_a_change_inside_a_table_keeps_the_rest_and_its_draws(workload_of):
    changed = workload_of(FILE, overrides={"params.lines.each.sku.skew": 3, "step.pick.delay.p99": "1s"})
    assert changed.kinds[0].transaction.steps[0].delay_percentiles_s == (0.08, 1)

    def column(workload, name):
        return [item[name] for params in drawn(workload) for item in lines(params)]

    assert column(changed, "price") == column(workload_of(FILE), "price")
    assert column(changed, "sku") != column(workload_of(FILE), "sku")
    with pytest.raises(InputError, match='sk: unknown name of an item "sk"; did you mean "sku"'):
        workload_of(FILE, overrides={"params.lines.each.sk.uniform": [1, 2]})
    replaced = workload_of(FILE, overrides={"params.fee.column": "Fee"})
    assert replaced.params["fee"] == {"column": "Fee"} and not replaced.kinds[0].transaction.decimals


def test_a_delay_has_its_percentiles_and_stays_with_its_operation(workload_of):
    workload = workload_of(FILE, overrides={"params.lines.count": 0})
    transaction = workload.kinds[0].transaction
    pick, bill = transaction.steps
    operations = [Operation("op", transaction, params, 0) for params in drawn(workload, 10_000)]
    delays = [operation.delay_s(pick) for operation in operations]
    percentiles = statistics.quantiles(delays, n=100)
    assert (percentiles[49], percentiles[98]) == pytest.approx((0.08, 0.4), rel=0.08)
    assert max(delays) <= pick.delay_s < 1.1
    saved = codec.dumps(operations[0].at(pick, [{"shelf": 1}]).pack())
    again = Operation.unpack(codec.loads(saved), [transaction])
    assert [again.delay_s(step) for step in (pick, bill, replace(pick, delay_s=0))] == [delays[0], 0, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.3], decimals = 2", "0.3]", "for fractions, add decimals = 2"),
        ("0.3]", "0.305]", "params.fee.uniform: 0.305 has more places than decimals = 2"),
        ("0.3]", "12345678901234567.89]", "at most 15 digits"),
        ("0.3]", "nan]", "params.fee.uniform: must be [low, high]"),
        (
            "0.3], decimals = 2",
            "0.3], decimals = 19",
            "params.fee.decimals: must be a whole number from 0 to",
        ),
        ("skew = 1", "skew = 1, decimals = 2", "each.sku.decimals: goes only with uniform"),
        ("id = { uuid = true }", "id = { uuid = 4 }", "params.id.uuid: must be true"),
        ("id = { uuid = true }", "id = { column = 4 }", "params.id.column: must be text"),
        ("count = [0, 3]", "", "params.lines.count: is missing"),
        ("[0, 3]", "[0, 1001]", "whole numbers from 0 to 1,000"),
        ("each.tag", "each.Fee", "params.lines.each.fee: [params] has this name too"),
        ("each.tag", "each.op_id", "each.op_id: is always there"),
        ("each.tag = { uuid = true }", 'each.tag = { column = "tag" }', "the file's rows give the count"),
        ("each.tag = { uuid = true }", "each.tag.each.a.uuid = true", "cannot hold another list"),
        ('for_each = "lines"', 'for_each = "line"', 'for_each: unknown list "line"; did you mean "lines"?'),
        ('for_each = "lines"', 'for_each = "fee"', 'unknown list "fee"'),
        ('for_each = "lines"', "", 'in a step with for_each = "lines"'),
        (":fee, :id", ":shelf", 'step.bill.do: unknown parameter ":shelf"'),
        (
            'for_each = "lines"',
            'for_each = "lines"\nkey = "stock/{sku}"',
            "key: sku differs from item to item",
        ),
        ('"shop"\nfor_each', '"cache"\nfor_each', "step.pick.for_each: Redis cannot roll back"),
        ('"400ms"', '"40ms"', "step.pick.delay.p99: must be at least p50"),
        ('"400ms"', '"400m"', "step.pick.delay.p99: must be at most 10,000 times p50"),
        ('"80ms", p99 = "400ms"', '"1h", p99 = "100h"', "the longest delay would be over 7 days"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_key_and_the_cause(workload_of, old, new, message):
    with pytest.raises(InputError, match=f"w.toml: .*{re.escape(message)}"):
        workload_of(FILE.replace(old, new))
