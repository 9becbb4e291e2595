"""`consistent` covers each step that a service was asked for, and each table that it changed."""

import pyarrow as pa
import pytest

from harness.runfolder.records import OpenTransaction
from harness.runner.records import describe
from harness.scenario.model import Plan, Setting
from harness.service.coverage import TableChecks, mark_steps
from harness.service.watch import cut_short
from tests.harness.analysis.planted import Planted
from workloads.errors import InputError
from workloads.loader import load_workload

DEBIT = """
[store.db]
engine = "postgres"
setup = '''
CREATE VIEW owed AS SELECT id FROM debit EXCEPT ALL SELECT id FROM refund;
CREATE FUNCTION total() RETURNS int AS $$ SELECT sum(n) FROM public.account $$ LANGUAGE sql;
'''
[[step]]
name = "debit"
store = "db"
do = "INSERT INTO debit VALUES (:op_id)"
undo = "INSERT INTO refund VALUES (:op_id)"
"""
PLAIN = 'evidence = "SELECT id FROM debit"\n'
UNDOS = 'undo_evidence = "SELECT id FROM refund"\n'
CREDIT = '[[step]]\nname = "credit"\nstore = "db"\n'


@pytest.fixture
def workload(tmp_path):
    def load(text):
        (tmp_path / "w.toml").write_text(DEBIT + text)
        return load_workload("w.toml", base=tmp_path)

    return load


def table_doubts(workload, changed, ignore=()):
    checks = TableChecks(workload, "db", ignore)
    return list(checks.doubts(checks.unchecked(changed), "mine"))


def own_trial(workload, ignore=()):
    trial = describe(Plan("saga-direct", 0, Setting(workload)), 1)
    mark_steps(trial, workload, ignore)
    return Planted("mine", trial.kinds, own=True, wired=True)


@pytest.mark.parametrize(
    ("do", "ignore", "verdict"),
    [
        ("SELECT pay(:op_id)", [], "inconclusive"),
        ("SELECT 1", [], "inconclusive"),
        ("UPDATE account SET n = 1", [], "inconclusive"),
        ("UPDATE account SET n = 1", ["account.n"], "inconclusive"),
        ("UPDATE account SET n = 1", ["Account"], "consistent"),
        ("SELECT n FROM account", [], "consistent"),
    ],
)
def test_a_step_needs_evidence_unless_it_only_reads_or_is_ignored(workload, do, ignore, verdict):
    planted = own_trial(workload(f'{PLAIN}{CREDIT}do = "{do}"'), ignore)
    summary = planted.op("a", did="evidence0").analyse().summary
    assert summary.verdict == verdict
    assert ('the step "credit": give it evidence = ' in summary.why) == (verdict == "inconclusive")


def test_a_confirm_needs_evidence_of_its_own(workload):
    confirming = PLAIN + 'confirm = "UPDATE debit SET final = true WHERE id = :op_id"\n'
    summary = own_trial(workload(confirming)).op("a", did="evidence0").analyse().summary
    assert (summary.verdict, "give it confirm_evidence = " in summary.why) == ("inconclusive", True)
    planted = own_trial(workload(confirming + 'confirm_evidence = "SELECT id FROM debit WHERE final"'))
    assert planted.op("a", did="evidence0 confirm_evidence0").analyse().summary.verdict == "consistent"
    assert planted.op("b", did="evidence0").row("b").violation == "partial"


def test_undos_are_counted(workload):
    planted = own_trial(workload(PLAIN + UNDOS))
    planted.op("once", "rejected", did="evidence0 undo_evidence0")
    planted.op("twice", "rejected", did="evidence0 undo_evidence0 undo_evidence0")
    planted.op("for nothing", "rejected", did="undo_evidence0")
    assert planted.analyse().operations["violation"].fillna("").tolist() == ["", "duplicate", "partial"]


def test_an_open_transaction_is_stuck_though_it_names_no_operation(workload):
    planted = own_trial(workload(PLAIN)).op("a", did="evidence0")
    planted.trial.evidence.left_open = [OpenTransaction(store="db", op_id=None)]
    assert planted.analyse().summary.why == "1 stuck"


@pytest.mark.parametrize(
    ("text", "cause"),
    [(UNDOS, "needs evidence"), (PLAIN + 'confirm_evidence = "SELECT 1"', "has no confirm")],
)
def test_evidence_of_an_action_needs_the_action(workload, text, cause):
    with pytest.raises(InputError, match=cause):
        workload(text)


@pytest.mark.parametrize(
    "evidence",
    [
        "SELECT id FROM debit EXCEPT ALL SELECT id FROM refund",
        "SELECT id FROM debit WHERE id NOT IN (SELECT id FROM public.refund)",
        "SELECT id FROM debit d WHERE NOT EXISTS (SELECT FROM refund r WHERE r.id = d.id)",
        "SELECT d.id FROM debit d LEFT OUTER JOIN refund r USING (id) WHERE r.id IS NULL",
        "SELECT id FROM owed",
    ],
)
def test_a_table_that_evidence_only_subtracts_is_not_checked(workload, evidence):
    def doubts(more=""):
        loaded = workload(f'evidence = "{evidence}"\n{more}')
        return table_doubts(loaded, ["debit", "refund"])

    (doubt,) = doubts()
    assert 'give the step "debit" undo_evidence = "SELECT id FROM refund"' in doubt
    assert not doubts(UNDOS)
    assert not doubts('[[invariant]]\nname = "i"\nconstant_sum.db = "SELECT count(*) FROM debit, refund"')


def test_a_column_with_a_tables_name_checks_nothing_and_a_function_may(workload):
    invariant = '[[invariant]]\nname = "i"\nconstant_sum.db = "SELECT total()"'
    loaded = workload(f'evidence = "SELECT payment FROM debit ORDER BY n, payment"\n{invariant}')
    (doubt,) = table_doubts(loaded, ["debit", "payment", "shop.account", "seen"], ignore=["seen"])
    assert doubt.endswith('system.mine.ignore = ["seen", "payment"]')


@pytest.mark.parametrize(
    ("told", "unknown", "short"),
    [
        ([3, 3, 3], [2, 3, 4], ["u0"]),
        ([3, 3, 3, 2], [], ["t3"]),
        ([2, 3, 4, 4], [2, 1], ["u1"]),
        ([], [1], []),
    ],
)
def test_an_operation_with_fewer_commits_than_its_like_is_cut_short(told, unknown, short):
    commits = {f"t{n}": count for n, count in enumerate(told)} | {f"u{n}": c for n, c in enumerate(unknown)}
    clients = [
        {"op_id": id, "kind": 0, "outcome": "committed" if id[0] == "t" else "unknown"} for id in commits
    ]
    evidence = [{"op_id": id, "step": 0, "verb": "evidence"} for id in commits]
    assert cut_short(pa.Table.from_pylist(clients), pa.Table.from_pylist(evidence), commits) == short
