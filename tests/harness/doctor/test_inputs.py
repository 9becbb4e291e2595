"""What the checks before a run say of one variant, case or cell; and the invariants that they judge."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

from harness.doctor.checks import preflight
from harness.doctor.inputs import examine_inputs
from harness.doctor.scope import scoped
from harness.engines.findings import Finding, Level
from harness.engines.invariants import Invariants
from harness.engines.offenders import with_operations
from harness.runner import records
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from workloads.errors import InputError

WORKLOAD = """
store.depot = { engine = "mysql", setup = "CREATE TABLE stock (n decimal(9, 2)); CREATE TABLE log (n int)" }
store.shop = { engine = "postgres", setup = "CREATE TABLE sale (total numeric)" }
params.total = { choice = [1] }
params.sale = { uuid = true }
variant.keyed.store.depot.more_setup = "ALTER TABLE stock ADD PRIMARY KEY (n)"
variant.typo.step.sell.do = "INSERT INTO sail VALUES (1)"

[[step]]
name = "pick"
store = "depot"
do = "INSERT INTO log VALUES (1); SAVEPOINT a; UPDATE stock SET n = 1; ROLLBACK TO a; RELEASE SAVEPOINT a"
undo = []

[[step]]
name = "sell"
store = "shop"
do = "SAVEPOINT a; INSERT INTO sale VALUES (:total); ROLLBACK TO SAVEPOINT a"
"""
REPLAY = 'params.total.column = "total"\nload.replay = { file = "log.csv", time = "at" }\n'


@pytest.fixture
def plans_of(tmp_path):
    def load(text):
        (tmp_path / "w.toml").write_text(WORKLOAD)
        (tmp_path / "s.toml").write_text(f'workload = "w.toml"\n{text}')
        return load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG).plans

    return load


@pytest.fixture
def check(servers, tmp_path):
    return lambda plans: preflight(servers, plans, [plan.setting for plan in plans], tmp_path, print)


async def test_a_table_with_no_key_is_a_warning_only_for_the_trials_that_prepare_beside_a_standby(
    plans_of, check
):
    plans = plans_of("""case = [
        { name = "with a key", variant = "keyed", server.mysql.replica.mode = "sync" },
        { name = "no standby" },
        { name = "no key", server.mysql.replica.mode = "sync" },
    ]""")
    [caveat] = await check(plans)
    assert "table `stock` has no key" in caveat.text and 'design = "2pc", case = "no key"' in caveat.text
    warned = [plan for plan in plans if caveat.concerns(records.describe(plan, 1))]
    assert [(plan.design, plan.labels["case"]) for plan in warned] == [("2pc", "no key")]


async def test_a_mistake_names_its_variant(plans_of, check):
    with pytest.raises(InputError, match=r'"sail" does not exist.*\(with variant = "typo"\)'):
        await check(plans_of('sweep.variant = ["default", "typo"]'))


async def test_a_cell_that_a_server_refuses_is_named_before_the_run_however_late_it_comes(
    plans_of, check, tmp_path
):
    totals = ["$1.50"] * 50 + ["n/a", "$2.00"]
    (tmp_path / "log.csv").write_text(
        "at,total\n" + "".join(f"1:00:{n:02},{t}\n" for n, t in enumerate(totals))
    )
    with pytest.raises(InputError, match=r'log\.csv: line 52, column "total": "n/a" was refused'):
        await check(plans_of(REPLAY))


def test_a_finding_follows_a_search_to_every_value_and_one_about_all_trials_names_none(plans_of):
    text = 'slo.success = 1\nsearch."load.rate" = [1, 9]\ncase = [{ name = "a" }, { name = "b" }]'
    plans, finding = plans_of(text), Finding(Level.WARNING, "odd")
    assert scoped(finding, plans, plans) == finding
    own = scoped(finding, plans[2:], plans)
    assert own.text == 'odd (with case = "b")'
    assert own.trials == ({"design": "2pc", "case": "b"}, {"design": "saga", "case": "b"})


def test_spread_minutes_and_a_step_that_never_runs_are_warnings(plans_of, tmp_path):
    (tmp_path / "log.csv").write_text("at,total\n10:00,1\n10:01,2\n")
    spread, idle = examine_inputs(plans_of(REPLAY + "step.pick.when.total = 3")[0].setting)
    assert "only to the minute" in spread.text and 'step "pick" never runs' in idle.text


class Answering:
    def __init__(self, rows):
        self.rows = rows

    async def query(self, text):
        return self.rows


async def test_each_row_must_be_among_those_of_is_in_and_one_that_is_not_leads_to_its_operation(workload_of):
    workload = workload_of(f"""{WORKLOAD}
        [[invariant]]
        name = "paid"
        each.shop = "SELECT 1"
        is_in.depot = "SELECT 1"
    """)
    sold = [("t-1", Decimal("5.00")), ("t-2", 7), ("t-2", 7), ("u", None), ("stranger", True)]
    stores = {"shop": Answering(sold), "depot": Answering([(b"t-1", 5), ("t-2", 8)])}
    clients = pa.table({"op_id": ["t-1", "t-2", "t-3"], "params": ["{}", "{}", json.dumps({"sale": "u"})]})
    [record] = with_operations(await Invariants(workload, stores).read(), workload, clients)
    assert (record.holds, record.amount) == (False, 3)
    assert [(row.cells, row.op_id) for row in record.rows] == [
        (["t-2", "7"], "t-2"),
        (["u", None], "t-3"),
        (["stranger", "1"], None),
    ]
    stores["depot"].rows = sold
    assert (await Invariants(workload, stores).read())[0].holds
    stores["depot"].rows = [("t-1",)]
    [record] = await Invariants(workload, stores).read()
    assert record.holds is None and "each.shop returns 2 and is_in.depot returns 1" in record.detail
