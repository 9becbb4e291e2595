import re
from dataclasses import replace
from pathlib import Path

import pytest
import tomli_w

from workloads.errors import InputError
from workloads.files import MAX_FILE_BYTES
from workloads.loader import built_in, load_workload

FILE = """
[store.ledger]
engine = "postgres"
setup = '''
CREATE TABLE account (id int, balance int);
COPY account FROM stdin;
1\t100
\\.
'''

[store.wallets]
engine = "mysql"

[params]
amount = { uniform = [1, 500] }

[[step]]
name = "debit"
store = "ledger"
do = "UPDATE account SET balance = balance - :amount RETURNING id"
rows = 1
undo = "UPDATE account SET balance = balance + :amount WHERE id = :id"

[[step]]
name = "credit"
store = "wallets"
delay = "20ms"
do = "INSERT INTO wallet VALUES (:op_id, :amount)"

[[invariant]]
name = "conserved"
constant_sum = { ledger = "SELECT sum(balance) FROM account" }
"""
THIRD = '[[step]]\nname = "third"\nstore = "ledger"\ndo = "SELECT 1"\n'


def meaning(workload):
    return replace(workload, source="", document={})


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace("[[step]]", "[[ Step ]]").replace("engine", "ENGINE").replace("uniform", "Uniform"),
        FILE.replace('"mysql"', '" MySQL "').replace('store = "ledger"', 'store = "Ledger"'),
        FILE.replace('"20ms"', '"20 MS"').replace(":amount", ":Amount").replace("rows = 1", "rows = 1.0"),
        FILE.replace('"20ms"', "0.02").replace('RETURNING id"', 'RETURNING id; -- whose"'),
    ],
    ids=["windows", "keys", "names", "units", "numbers"],
)
def test_a_file_as_people_type_it_means_the_same(workload_of, text):
    assert meaning(workload_of(text)) == meaning(workload_of(FILE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rows = 1", "row = 1", 'step.debit.row: unknown key "row"; did you mean "rows"?'),
        ("rows = 1", "rows = true", "step.debit.rows: must be a whole number"),
        ("rows = 1", 'rows = "1"', "without quotes"),
        ("rows = 1", "rows =\u00a01", "column 7); retype the no-break space"),
        ('"20ms"', "“20ms”", "retype the left double quotation mark"),
        ("rows = 1", "rows = ", "is not valid TOML: Invalid value (at line 21"),
        ("rows = 1", "rows = 1\nRows = 2", "only by letter case"),
        ('"20ms"', '"20 moons"', "step.credit.delay: must be a duration"),
        ('store = "ledger"', 'store = "leger"', 'step.debit.store: unknown store "leger"'),
        ('"mysql"', '"oracle"', 'store.wallets.engine: unknown engine "oracle"'),
        ('"mysql"', '"mysql"\nsetup_file = "no.sql"', "no.sql: cannot be read"),
        ('"mysql"', '"mysql"\nsetup = "SELECT 1;\\nUSE shop"', 'store.wallets.setup: line 2: "USE shop"'),
        (":op_id", ":opid", 'step.credit.do: unknown parameter ":opid"'),
        ('do = "INSERT', 'do = "ROLLBACK TO s; INSERT', "step.credit.do: uses the savepoint s, but has not"),
        ('do = "INSERT', 'do = "ROLLBACK WORK; INSERT', "controls the transaction"),
        ("constant_sum = {", "each = {", "invariant.conserved.is_in: is missing"),
        ("constant_sum = {", "is_in = {", "invariant.conserved.is_in: goes only with each"),
        ("constant_sum = {", 'is_in = "SELECT 1"\neach = {', "is_in: needs a query for at least one store"),
        ("constant_sum = {", 'is_in.bank = "SELECT 1"\neach = {', 'is_in.bank: unknown store "bank"'),
        ("[1, 500]", "[500, 1]", "params.amount.uniform: must be [low, high]"),
        ("uniform", "zipf", "params.amount.skew: is missing"),
        ('"credit"', '"Debit"', "another step has this name"),
        ("[[invariant]]", "[invariant]", "double brackets"),
        ("SELECT sum(balance) FROM", "DELETE FROM", "invariant.conserved.constant_sum.ledger: must be one"),
        ("[[invariant]]", f"{THIRD}rows = 1\n[[invariant]]", 'step.third.rows: this step follows "credit"'),
        ("[[invariant]]", f"{THIRD}after_commit = true\nundo = []\n[[invariant]]", "step.third.undo: an"),
        ("[[invariant]]", THIRD * 99 + "[[invariant]]", "step: has 101 entries; the limit is 100"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_file_the_key_and_the_cause(workload_of, old, new, message):
    with pytest.raises(InputError, match=f"w.toml: .*{re.escape(message)}"):
        workload_of(FILE.replace(old, new))


def test_another_encoding_and_a_huge_file_are_refused(workload_of, tmp_path):
    with pytest.raises(InputError, match="save the file as UTF-8"):
        workload_of(FILE.encode("utf-16"))
    with (tmp_path / "huge.toml").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 100 MB"):
        load_workload("huge.toml", base=tmp_path)


def test_a_variant_changes_adds_and_removes_and_overrides_come_after(workload_of):
    variant = """
        [variant.other]
        control = true
        params.amount = { zipf = [1, 9], skew = 1 }
        step.check = { before = "debit", store = "ledger", do = "SELECT 1", undo = [] }
        step.debit.remove = ["rows"]
        invariant.conserved.remove = true
    """
    assert meaning(workload_of(FILE + variant, variant="default")) == meaning(workload_of(FILE))
    other = workload_of(FILE + variant, variant="Other", overrides={"params.amount.skew": 2})
    steps = [(step.name, step.do.rows) for step in other.kinds[0].transaction.steps]
    assert steps == [("check", None), ("debit", None), ("credit", None)]
    assert other.params == {"amount": {"zipf": [1, 9], "skew": 2}}
    assert (other.variant, other.control, other.invariants) == ("other", True, ())
    with pytest.raises(InputError, match='unknown step "debt"; did you mean "debit"'):
        workload_of(FILE, overrides={"step.debt.delay": 1})


@pytest.mark.parametrize("name", built_in())
def test_a_saved_workload_loads_again(workload_of, name):
    workload = load_workload(name, base=Path())
    assert meaning(workload_of(tomli_w.dumps(workload.document))) == meaning(workload)


def test_a_saved_workload_needs_neither_its_dump_nor_its_variants(workload_of, tmp_path):
    (tmp_path / "dump.sql").write_text("CREATE TABLE wallet (id text, n int)")
    text = FILE.replace('"mysql"', '"mysql"\nsetup_file = "dump.sql"')
    workload = workload_of(text + "[variant.slow]\ncontrol = true\nstep.debit.delay = 1", variant="slow")
    (tmp_path / "dump.sql").unlink()
    assert meaning(workload_of(tomli_w.dumps(workload.document), variant="slow")) == meaning(workload)


def test_a_change_inside_any_table_keeps_the_rest_and_remove_reaches_inside(workload_of):
    text = FILE.replace("{ ledger =", '{ Wallets = "SELECT 1", ledger =')

    def queries(**changes):
        variant = "".join(f"variant.v.invariant.conserved.{key} = {v}\n" for key, v in changes.items())
        return workload_of(variant + text, variant="v").invariants[0].queries

    ledger = {"ledger": "SELECT sum(balance) FROM account"}
    assert queries(constant_sum='{ wallets = "SELECT 2" }') == {**ledger, "wallets": "SELECT 2"}
    assert queries(remove='["constant_sum.wallets"]') == ledger
    changed = workload_of(text, overrides={"invariant.conserved.constant_sum.wallets": "SELECT 3"})
    assert changed.invariants[0].queries == {**ledger, "wallets": "SELECT 3"}


def test_before_and_after_move_a_step_that_exists_and_only_where_it_does(workload_of):
    def transaction(name, steps):
        each = '[[transaction.step]]\nname = "{}"\nstore = "s"\ndo = "SELECT 1"\nundo = []\n'
        return f'[[transaction]]\nname = "{name}"\n' + "".join(map(each.format, steps))

    def orders(changes):
        text = 'store.s.engine = "mysql"\n' + transaction("one", "abc") + transaction("two", "ab")
        kinds = workload_of(text, overrides=changes).kinds
        return ["".join(step.name for step in kind.transaction.steps) for kind in kinds]

    assert orders({"step.c.before": "a"}) == ["cab", "ab"]
    assert orders({"step.a.after": "b"}) == ["bac", "ba"]
    new = {"step.n.store": "s", "step.n.do": "SELECT 2", "step.n.undo": [], "step.n.before": "b"}
    assert orders(new) == ["anbc", "anb"]
    for neighbour, message in (("c", "names this step itself"), ("z", 'unknown step "z"')):
        with pytest.raises(InputError, match=f"w.toml: step.c.before: {message}"):
            orders({"step.c.before": neighbour})
