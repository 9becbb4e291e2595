"""A value of any column type means the same in a later step, and SIGNAL means what its SQLSTATE says."""

from decimal import Decimal

import pytest

from coordinators.model import Failed, Invalid, Refused, Typed
from coordinators.stores import codec
from coordinators.stores.connection import Lost
from tests.coordinators.stores.bank import open_bank
from tests.coordinators.stores.column_types import tables, unequal


@pytest.fixture(scope="module")
async def apply(servers):
    async with (
        open_bank(servers["postgres"], *tables("postgres")) as postgres,
        open_bank(servers["mysql"], *tables("mysql")) as mysql,
        postgres.client() as postgres,
        mysql.client() as mysql,
    ):
        banks = {"postgres": postgres, "mysql": mysql}
        yield lambda engine, sql, **params: banks[engine].apply(sql, **params)


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
async def test_a_value_equals_itself(apply, engine):
    assert await unequal(apply, "typed", engine, engine) == []


async def test_what_mysql_would_misread_is_converted(apply):
    assert await unequal(apply, "paired", "postgres", "mysql") == []


async def test_bits_from_an_expression_are_read_or_refused(apply):
    sql = "SELECT coalesce(c0) AS a, ifnull(c1, c0) AS b, coalesce(c3) AS c FROM typed"
    assert await apply("mysql", sql) == {"a": 1, "b": 0, "c": 12594}
    with pytest.raises(Invalid, match=r"1 or 49; select it as CAST\(... AS UNSIGNED\) AS most"):
        await apply("mysql", "SELECT max(c2) AS most FROM typed")


async def test_a_vector_comes_back_the_same(apply):
    returned = await apply("mysql", "SELECT string_to_vector('[1.5, -2]') AS v")
    text = await apply("mysql", "SELECT vector_to_string(:v) AS text", **returned)
    assert text == {"text": "[1.50000e+00,-2.00000e+00]"}


def test_saga_state_of_format_1_decodes():
    saved = '[{"a":{"$":"bytes","text":"01"},"b":{"$":"decimal","text":"1.50"},"c":{"$":"date","text":"x"}}]'
    assert codec.loads(saved) == [{"a": b"\x01", "b": Decimal("1.50"), "c": Typed("x", "date")}]


@pytest.mark.parametrize(
    ("state", "number", "meaning"),
    [
        *(("23000", number, Refused) for number in (5001, 1, 1205, 1397, 2013, 3001, 65535)),
        *((state, 5001, Refused) for state in ("22003", "42000", "HY000", "U0001")),
        ("22012", 40000, Refused),
        ("40001", 5001, Failed),
        ("40001", 1644, Failed),
    ],
)
async def test_a_signal_means_what_its_class_says(apply, state, number, meaning):
    with pytest.raises(meaning, match="the rule") as raised:
        await apply(
            "mysql", f"SIGNAL SQLSTATE '{state}' SET MYSQL_ERRNO = {number}, MESSAGE_TEXT = 'the rule'"
        )
    assert not isinstance(raised.value, Lost)


async def test_an_ambiguous_column_is_a_mistake_though_its_class_is_a_constraints(apply):
    with pytest.raises(Invalid, match="ambiguous"):
        await apply("mysql", "SELECT id FROM account AS a, account AS b")
