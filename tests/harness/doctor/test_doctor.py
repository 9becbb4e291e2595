"""The doctor's checks, and the quick ones of a run, on real servers."""

from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.resources import files

import pytest

from harness.commands.init import init
from harness.doctor.checks import Examination
from harness.engines.findings import Level
from harness.engines.options import ServerOptions
from harness.scenario.file import load_scenario
from harness.systems.needs import needed_servers
from harness.systems.table import CATALOG
from tests.support.servers import open_servers

NOTIFY = """store.seats.more_setup='''
CREATE FUNCTION ring() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NOTIFY bell; RETURN NULL; END $$;
CREATE TRIGGER ring AFTER UPDATE ON flight EXECUTE FUNCTION ring();'''"""
ENDLESS = """
import asyncio

async def watch_then_spend(redis, params):
    await asyncio.Event().wait()
"""


@pytest.fixture
def examine(supervisor, tmp_path):
    """What is not ok about the starter files with these changes, by level."""
    init(tmp_path)

    async def examine(outside, *sets, thorough=False, name=str(tmp_path / "scenario.toml")):
        plans = load_scenario(name, catalog=CATALOG, sets=sets).plans
        roles, findings = needed_servers(plans), []
        options = ServerOptions({role: outside.env[f"INDOUBT_{role.upper()}_URL"] for role in roles})
        before = await outside.databases()
        async with open_servers(roles, options, supervisor, tmp_path / "logs") as servers:
            examination = Examination(servers, plans, tmp_path / "checks", findings.append, thorough)
            await examination.run(plan.setting for plan in plans)
        assert await outside.databases() == before
        assert all(finding.fix for finding in findings if finding.level is not Level.OK)
        levels = {finding.level for finding in findings} - {Level.OK}
        return {level: "\n".join(str(each) for each in findings if each.level is level) for level in levels}

    return examine


@asynccontextmanager
async def changed(outside, *changes):
    """Each change is a role, a statement, and the statement that reverses it."""
    for role, sql, _ in changes:
        await outside.ask(role, sql)
    try:
        yield
    finally:
        for role, _, sql in changes:
            await outside.ask(role, sql)


@pytest.mark.parametrize(
    ("when", "warns"), [("nextval('calls') % 4 > 0", False), ("nextval('calls') < 30", True)]
)
async def test_a_transient_failure_is_retried_and_one_that_lasts_is_named(examine, new, when, warns):
    setup = """store.seats.more_setup='''CREATE SEQUENCE calls; CREATE FUNCTION fail() RETURNS int
        LANGUAGE plpgsql AS $$ BEGIN RAISE 'try again' USING ERRCODE = '40001'; END $$'''"""
    failing = (
        setup,
        f"step.reserve.do=UPDATE flight SET free = fail() WHERE (SELECT {when})",
        "step.reserve.rows=0",
    )
    found = await examine(new, *failing)
    assert list(found) == [Level.WARNING] * warns
    assert not warns or "failed 20 times in a row for one operation (try again)" in found[Level.WARNING]


@pytest.mark.parametrize("workload", ["checkout", "points"])
async def test_a_sound_workload_has_no_finding(examine, new, workload):
    assert await examine(new, f"workload={workload}", "saga.relay=log", name="steady", thorough=True) == {}


@pytest.mark.parametrize(
    ("sets", "named", "quoted"),
    [
        (["step.bill.do=INSERT INTO invoce VALUES (:op_id)"], 'step "bill", do', "invoce' doesn't exist"),
        (["step.reserve.undo=UPDATE flight SET free = 'many'"], 'step "reserve", undo', 'integer: "many"'),
        # No draw gets as far as this undo.
        (
            ["step.reserve.rows=7", "step.reserve.undo=UPDATE flight SET fre = 1"],
            'step "reserve", undo',
            'column "fre"',
        ),
        (
            [
                "step.reserve.rows=7",
                'step.bill.do=["INSERT INTO invoice VALUES (NULL, 1, 1)", "SELECT seat"]',
            ],
            'step "bill", do',
            "Unknown column 'seat'",
        ),
        (['invariant."no flight gains seats".empty={seats="SELECT idd FROM flight"}'], "no flight", '"idd"'),
        (["store.billing.more_setup=DELETE FROM nowhere"], "store.billing", "nowhere' doesn't exist"),
    ],
)
async def test_the_quick_checks_find_a_mistake_in_any_sql(examine, new, sets, named, quoted):
    mistake = (await examine(new, *sets))[Level.MISTAKE]
    assert named in mistake and quoted in mistake


async def test_a_step_that_never_ends_is_named(examine, new, monkeypatch, tmp_path):
    monkeypatch.setattr("harness.doctor.rehearsal.PATIENCE_S", 0)
    (tmp_path / "w.toml").write_text((files("workloads") / "points.toml").read_text())
    (tmp_path / "points_steps.py").write_text(ENDLESS)
    (tmp_path / "s.toml").write_text('workload = "w.toml"\nprotocols = ["saga"]\nvariant = "watch"')
    found = await examine(new, "load.timeout=1s", name=str(tmp_path / "s.toml"))
    assert 'step "spend", do: did not end in 1 s' in found[Level.MISTAKE]


async def test_a_value_that_no_step_returned_is_not_blamed_on_the_user(examine, new):
    found = await examine(
        new,
        "step.reserve.do=SELECT free AS most FROM flight WHERE id = 0",
        "step.reserve.undo=SELECT :most + :most",
        "step.bill.do=SELECT 1 FROM invoice LIMIT :most",
    )
    assert list(found) == [Level.WARNING]
    assert "refused 30 times before it could finish (reserve: matched 0 rows" in found[Level.WARNING]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("step.reserve.undo_rows=2", 'step "reserve", undo: refused where a saga has no way back'),
        ("step.bill.do=INSERT INTO invoice VALUES (:op_id, 1, 9)", 'not restored after a whole "booking"'),
        ("store.seats.more_setup=DELETE FROM flight", "refused 30 times"),
        (NOTIFY, 'store "seats" cannot prepare'),
    ],
)
async def test_the_doctor_finds_sql_that_runs_but_is_wrong(examine, new, change, said):
    assert said in (await examine(new, change, thorough=True))[Level.MISTAKE]


async def test_each_missing_right_has_a_fix_that_works(examine, old):
    async with changed(old, ("postgres", "ALTER ROLE bench NOCREATEDB", "ALTER ROLE bench CREATEDB")):
        assert "Fix: ALTER ROLE bench CREATEDB;" in (await examine(old))[Level.UNFIT]
    grant = "GRANT XA_RECOVER_ADMIN ON *.* TO bench"
    async with changed(old, ("mysql", "REVOKE XA_RECOVER_ADMIN ON *.* FROM bench", grant)):
        unfit = (await examine(old, "saga.relay=log"))[Level.UNFIT]
    role = "ALTER ROLE bench REPLICATION"
    account = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO bench"
    assert (unfit.count(role), unfit.count(account), unfit.count(grant)) == (2, 1, 1)
    async with changed(
        old,
        ("postgres", role, "ALTER ROLE bench NOREPLICATION"),
        ("mysql", account, "REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM bench"),
    ):
        assert await examine(old, "saga.relay=log", thorough=True) == {}


async def test_a_postgres_with_its_factory_settings(examine, old):
    server = old.servers["postgres"]
    ours = server.engine
    flags = ["--max_prepared_transactions=0", "--wal_level=replica", "--max_connections=50", "--fsync=off"]

    async def restart(kind):
        await server.stop()
        server.engine = kind
        await server.start()

    await restart(replace(ours, command=lambda *place: [*ours.command(*place), *flags]))
    try:
        async with changed(
            old, ("postgres", "ALTER ROLE bench REPLICATION", "ALTER ROLE bench NOREPLICATION")
        ):
            found = await examine(old, "saga.relay=log")
        assert Level.UNFIT not in await examine(old, 'protocols=["saga"]')
    finally:
        await restart(ours)
    assert "max_prepared_transactions = 0" in found[Level.UNFIT]
    assert "wal_level is replica" in found[Level.UNFIT]
    assert "fsync = off" in found[Level.WARNING] and "lower tuning.pool_size" in found[Level.WARNING]


async def test_a_run_stops_before_any_load(new, tmp_path):
    typo = "step.debit.undo=UPDATE acount SET balance = 0"
    words = "crash", "--point=half-done", "--protocol=saga"
    done = await new.indoubt(*words, out=tmp_path / "run", sets=[typo], checked=True)
    assert done.status == 2
    assert 'step "debit", undo: relation "acount" does not exist' in done.output
    assert not list(done.folder.iterdir())


async def test_the_doctor_goes_on_after_a_server_that_it_cannot_use(new):
    new.log_in("mysql", "indoubt", "hunter2", "")
    done = await new.indoubt("doctor")
    assert done.status == 3
    assert "Fix: check the URL's user and password" in done.output and "hunter2" not in done.output
    assert "ok    postgres: scratch databases can be created" in done.output
