"""A returned column goes through the inbox, a message and binding, and comes out as it went in."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinators.model import Invalid, Typed
from coordinators.stores import codec
from coordinators.stores.inbox import Duplicate
from coordinators.stores.message import Message
from coordinators.stores.outbox import SqlOutbox
from tests.coordinators.stores.bank import message
from tests.coordinators.stores.values import COLUMNS, TEXT, VALUES


async def returned_everywhere(bank, sql, **params):
    """The columns, having checked that the inbox and the outbox hold the same."""
    write = bank.write(sql, messages=[message()], **params)
    returned = await bank.store.apply(write)
    with pytest.raises(Duplicate) as duplicate:
        await bank.store.apply(write)
    row = (await SqlOutbox("bank", bank.database).read(["relay"], (), 100))[-1]
    assert repr(duplicate.value.entry.returned) == repr(Message.decode(row.body).returned) == repr(returned)
    return duplicate.value.entry.returned


async def test_every_type_travels_within_and_between_the_engines(postgres, mysql):
    for n, bank in enumerate((postgres, mysql)):
        columns = ", ".join(f"{name} {types[n]}" for name, types in COLUMNS.items())
        await bank.sql(f"CREATE TABLE sample ({columns})")
    insert = f"DELETE FROM sample; INSERT INTO sample VALUES ({', '.join(f':{name}' for name in VALUES)})"
    equal = " AND ".join(f"{name} = :{name}" for name in VALUES if name != "absent")
    values = VALUES
    for bank in (postgres, postgres, mysql, mysql, postgres):
        if bank is postgres:
            values = {**values, "flag": bool(values["flag"])}  # MySQL's boolean is an integer
        values = await returned_everywhere(bank, f"{insert}; SELECT * FROM sample WHERE {equal}", **values)
        assert values == VALUES
        assert str(values["money"]) == str(VALUES["money"])


@pytest.mark.parametrize(
    ("text", "type"),
    [
        ("NaN", "numeric"),
        ("-Infinity", "float8"),
        ("-0", "float8"),
        ("infinity", "timestamp"),
        ("0044-03-15 BC", "date"),
        ("1 mon -2 days +00:00:00.000001", "interval"),
        ('{"b": 1,  "a": 1e400}', "json"),
        ('{a,"b c",NULL}', "text[]"),
        ("[1,5)", "int4range"),
    ],
)
async def test_values_that_only_postgres_has_come_back_the_same(postgres, text, type):
    returned = await returned_everywhere(postgres, f"SELECT :text::{type} AS v", text=text)
    assert await postgres.apply(f"SELECT :v::{type}::text AS text", **returned) == {"text": text}


async def test_a_moment_keeps_its_zone_in_mysql(postgres, mysql):
    for zone in ("Asia/Kolkata", "America/New_York", "UTC"):
        sql = f"SET LOCAL TimeZone = '{zone}'; SELECT to_timestamp(1700000000.5) AS moment"
        returned = await postgres.apply(sql)
        seconds = await mysql.apply("SELECT unix_timestamp(CAST(:moment AS datetime(6))) AS s", **returned)
        assert seconds == {"s": Decimal("1700000000.5")}


async def test_a_value_that_an_engine_cannot_hold_is_named(postgres, mysql):
    returned = await returned_everywhere(mysql, "SELECT :text AS text", text="a\0b")
    with pytest.raises(Invalid, match=r'step "step", do: .*NUL'):
        await postgres.apply("SELECT :text AS text", **returned)
    with pytest.raises(Invalid, match="MySQL has no number NaN"):
        await mysql.apply("SELECT :n AS n", n=Decimal("NaN"))


async def test_a_value_never_merges_with_the_text_around_it(bank):
    sql = "SELECT 5-:minus AS n, 2*:minus AS m FROM account LIMIT :one"
    assert await bank.apply(sql, minus=-3, one=1) == {"n": 8, "m": -6}


async def test_text_stays_text_whatever_the_server_thinks_of_backslashes(postgres, mysql):
    for bank, setting in (
        (postgres, "SET standard_conforming_strings = off"),
        (mysql, "SET sql_mode = 'NO_BACKSLASH_ESCAPES'"),
    ):
        await bank.database.rows(setting)  # on the pool's one connection
        assert await returned_everywhere(bank, "SELECT :text AS text", text=TEXT) == {"text": TEXT}


@given(
    st.dictionaries(
        st.text("ab_", min_size=1),
        st.one_of(
            *(st.none(), st.booleans(), st.integers(), st.floats(), st.decimals(), st.binary(), st.text()),
            st.builds(Typed, st.text(), st.sampled_from(["date", "timestamptz", "json"])),
        ),
    )
)
def test_the_codec_changes_no_value(params):
    assert repr(codec.loads(codec.dumps(params))) == repr(params)
