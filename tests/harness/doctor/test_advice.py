"""What is said before a run about procedures, values between engines, and poolers. Each fix is tried."""

import asyncio
import os
import re
import shutil
import socket
import tempfile
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from harness.doctor.checks import Examination
from harness.engines.findings import Level
from harness.engines.local import claim_port
from harness.engines.remote import RemoteServer
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support import needs
from tests.support.servers import ROLES
from tests.support.waiting import until

UUID = "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"
WORKLOAD = """
[store.first]
engine = "{}"
setup = '''{}\n'''
[store.second]
engine = "{}"
setup = '''{}\n'''
[[step]]
name = "look"
store = "first"
do = "{}"
undo = []
[[step]]
name = "use"
store = "second"
do = "{}"
"""


@pytest.fixture
def examine(servers, tmp_path):
    """The findings that are not ok."""

    async def examine(*parts, protocol="saga", thorough=False, **others):
        (tmp_path / "w.toml").write_text(WORKLOAD.format(*parts))
        (tmp_path / "s.toml").write_text(f'workload = "w.toml"\nprotocols = ["{protocol}"]\nload.rate = 5')
        plans, found = load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG).plans, []
        used = {engine: servers[engine] for engine in (parts[0], parts[2])} | others
        examination = Examination(used, plans, tmp_path / "checks", found.append, thorough)
        await examination.run(plan.setting for plan in plans)
        return [each for each in found if each.level is not Level.OK and "no invariant" not in each.text]

    return examine


def calling(engine, body):
    if engine == "postgres":
        inner = f"CREATE PROCEDURE inside() LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;"
        outer = "CREATE PROCEDURE pay() LANGUAGE plpgsql AS $$ BEGIN CALL public.inside(); END $$"
    else:
        inner, outer = f"CREATE PROCEDURE inside() BEGIN {body}; END;", "CREATE PROCEDURE pay() CALL inside"
    table = "CREATE TABLE t (n int);"
    return engine, table, engine, table + inner + outer, "SELECT 1", "CALL pay()"


@pytest.mark.parametrize(
    ("engine", "body", "protocol"),
    [
        ("mysql", "START TRANSACTION; INSERT INTO t VALUES (1)", "saga"),
        ("mysql", "INSERT INTO t VALUES (1); COMMIT AND CHAIN", "2pc"),
        ("mysql", "IF false THEN ROLLBACK AND CHAIN; END IF", "saga"),
        ("mysql", "IF false THEN TRUNCATE t; END IF", "saga"),
        ("mysql", "DECLARE EXIT HANDLER FOR 1062 ROLLBACK; SELECT 1", "saga"),
        ("mysql", "SET @s = 'COMMIT'; PREPARE s FROM @s; EXECUTE s", "2pc"),
        ("postgres", "IF false THEN COMMIT AND CHAIN; END IF", "saga"),
    ],
)
async def test_a_procedure_that_ends_its_transaction_is_refused(examine, engine, body, protocol):
    [found] = await examine(*calling(engine, body), protocol=protocol, thorough=protocol == "2pc")
    assert found.level is Level.MISTAKE
    assert re.search('step "use", do: .*the protocol\'s job', found.text)
    assert "out of the procedure" in found.fix


async def test_a_procedure_may_have_savepoints_and_words_that_only_look_alike(examine):
    body = "SAVEPOINT s; SELECT CASE WHEN 1 THEN TRUNCATE(1.5, 0) END AS commit, 'COMMIT;'; ROLLBACK TO s"
    assert await examine(*calling("mysql", body)) == []


def passing(source, kind, value, wanted, read="v", use="INSERT INTO t VALUES (:id, :v)"):
    lax = "SET sql_mode = '';" if source == "mysql" else ""  # as in a dump
    first = f"{lax}CREATE TABLE t (id int, v {kind}); INSERT INTO t VALUES (1, {value})"
    target = "postgres" if source == "mysql" else "mysql"
    return source, first, target, f"CREATE TABLE t (id int, v {wanted})", f"SELECT id, {read} FROM t", use


@pytest.mark.parametrize(
    ("case", "cast"),
    [
        (("mysql", "boolean", "true", "boolean"), ":v::boolean"),
        (("mysql", "binary(16)", f"UUID_TO_BIN({UUID})", "uuid"), "encode(:v, 'hex')::uuid"),
        (("mysql", "bit(1)", "1", "boolean"), ":v::boolean"),
        (("mysql", "set('a', 'b')", "'a,b'", "text[]"), "string_to_array(:v, ',')"),
        (("mysql", "json", "'[1]'", "int[]"), "ARRAY(SELECT jsonb_array_elements_text(:v))::integer[]"),
        (("postgres", "uuid", UUID, "binary(16)"), "UUID_TO_BIN(:v)"),
    ],
)
async def test_the_cast_that_is_given_works(examine, case, cast):
    [found] = await examine(*passing(*case))
    assert (found.level, found.fix) == (Level.MISTAKE, f"write {cast} in place of :v")
    assert await examine(*passing(*case, use=f"INSERT INTO t VALUES (:id, {cast})")) == []


@pytest.mark.parametrize(
    ("case", "read"),
    [
        (("postgres", "int[]", "'{1}'", "json"), "to_jsonb(v) AS v"),
        (("postgres", "date", "'infinity'", "date"), "CASE WHEN isfinite(v) THEN v END AS v"),
        (("mysql", "date", "0", "date"), "NULLIF(v, 0) AS v"),
        (("mysql", "float", "1.2345678", "real"), "CAST(v AS DOUBLE) AS v"),
    ],
)
async def test_the_way_to_read_it_that_is_given_works(examine, case, read):
    [found] = await examine(*passing(*case))
    assert found.fix.endswith(f"select {read}")
    assert await examine(*passing(*case, read=read)) == []


async def test_a_uuid_that_would_silently_match_nothing_is_refused(examine):
    [found] = await examine(
        *passing("postgres", "uuid", UUID, "binary(16)", use="DELETE FROM t WHERE v = :v")
    )
    assert (found.level, found.fix) == (Level.MISTAKE, "write UUID_TO_BIN(:v) in place of :v")


@asynccontextmanager
async def pgbouncer(server, more):
    at, owner = server.address, "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with claim_port() as claim:
        port = claim.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "users").write_text(f'"{at.user}" "{at.password}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host={at.host} port={at.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n{more}\n"
        )
        for path in (folder, *Path(folder).iterdir()) if owner else ():
            shutil.chown(path, owner)
        program, as_owner = needs.program("pgbouncer"), ["--user", owner] if owner else []
        process = await asyncio.create_subprocess_exec(program, "-q", *as_owner, "ini", cwd=folder)
        try:
            await until(lambda: listens(port))
            yield replace(at, port=port)
        finally:
            process.kill()
            await process.wait()


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.mark.needs("pgbouncer")
@pytest.mark.parametrize("more", ["", "pool_mode = transaction\nignore_startup_parameters = options"])
async def test_a_pooler_is_named_with_the_fix(examine, servers, tmp_path, more):
    async with pgbouncer(servers["postgres"], more) as address:
        pooler = RemoteServer("postgres", ROLES["postgres"], address, {}, tmp_path / "log")
        await pooler.open()
        [found] = await examine(*passing("mysql", "int", "1", "int"), postgres=pooler)
    assert found.level is Level.UNFIT
    assert "PgBouncer" in found.text
    assert "port of PostgreSQL itself" in found.fix
