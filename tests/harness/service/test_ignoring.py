"""The names that `ignore` may have."""

import pytest

from harness.service.ignoring import misnamed

COLUMNS = [("orders", "tries"), ("audit.Events", "data"), ("POST /v1/mail.json", "body")]


@pytest.mark.parametrize(
    "name",
    [
        "ORDERS",
        "orders.tries",
        "events",
        "audit.events.data",
        "events.data->at",
        "POST /v1/mail.json.body->a",
        "f",
    ],
)
def test_a_table_or_a_column_is_named_in_any_case_and_with_or_without_its_schema(name):
    assert misnamed([name], COLUMNS, ["f"]) == ""


def test_each_other_name_is_given_with_those_near_it():
    assert misnamed(["evnets", "orders", "zzz"], [COLUMNS[0], ("events", "x" * 20)], []) == (
        'no table or column is named "evnets"; the nearest is "events".'
        ' And no table or column is named "zzz"; write table or table.column'
    )
