"""What pg_dump and mysqldump really write must load, and give the database that they read."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.engines.install import install
from tests.support.servers import ROLES
from workloads import witness
from workloads.errors import InputError

WORKLOAD = """
[store.bank]
engine = "{engine}"
setup_file = '{path}'

[[step]]
name = "charge"
store = "bank"
do = [
    "UPDATE account SET balance = balance - fee(20) WHERE id = 1",
    "SELECT balance FROM account WHERE id = 1",
]
rows = 1
"""
ENTRIES = {"postgres": "audit.entry", "mysql": "entry"}


@pytest.fixture
async def original(engine, stores, workload_of):
    path = Path(__file__).with_name(f"{engine}_schema.sql")
    made = await stores(workload_of(WORKLOAD.format(engine=engine, path=path)))
    await made.rows("bank", f"DROP TABLE {witness.TABLE}")
    return made


@pytest.fixture
async def dump(engine, original, supervisor, workload_of, tmp_path):
    """Dumps the original with these options, and loads the dump as a workload's setup."""
    address = original.databases["bank"].address
    package = {"postgres": "postgresql", "mysql": "mysql-client"}[engine]
    programs = await install(package, ROLES[engine].version, supervisor, print) / "bin"
    command = {
        "postgres": [programs / "pg_dump", f"-p{address.port}", f"-U{address.user}"],
        "mysql": [programs / "mysqldump", "--no-defaults", f"-P{address.port}", f"-u{address.user}"],
    }[engine]

    def run(options):
        with (tmp_path / "dump.sql").open("wb") as file:
            subprocess.run(
                [*command, f"-h{address.host}", *options.split(), address.database],
                env=os.environ | {"PGPASSWORD": address.password, "MYSQL_PWD": address.password},
                stdout=file,
                check=True,
            )
        return workload_of(WORKLOAD.format(engine=engine, path="dump.sql"))

    return run


@pytest.mark.parametrize(
    ("engine", "forms"),
    [
        ("postgres", ["", "--clean --if-exists --column-inserts --use-set-session-authorization"]),
        ("mysql", ["--routines --events --hex-blob", "--routines --hex-blob --compact --complete-insert"]),
    ],
)
async def test_a_dump_brings_rows_routines_triggers_and_counters(engine, forms, original, dump, stores):
    for options in forms:
        copy = await stores(dump(options))
        accounts = "SELECT * FROM account ORDER BY id"
        assert await copy.rows("bank", accounts) == await original.rows("bank", accounts)
        charge = copy.workload.kinds[0].transaction.steps[0].do
        assert await copy.act("bank", charge, {"op_id": "a"}) == {"balance": 98}
        assert await copy.rows("bank", f"SELECT account FROM {ENTRIES[engine]}") == [(1,)]
        assert await copy.rows("bank", "SELECT id FROM rich") == [(1,)]
        await copy.rows("bank", "INSERT INTO account (balance) VALUES (7)")
        assert await copy.rows("bank", "SELECT id FROM account WHERE balance = 7") == [(3,)]


@pytest.mark.parametrize(
    ("engine", "refusals"),
    [
        ("postgres", {"--create": "drops a database", "--format=custom": "plain text"}),
        ("mysql", {"--hex-blob --databases": "drops a database", "--routines": "--hex-blob"}),
    ],
)
async def test_a_dump_that_cannot_run_in_a_scratch_database_is_refused(refusals, dump):
    for options, cause in refusals.items():
        with pytest.raises(InputError, match=f"store.bank.setup_file: .*dump.sql.*{cause}"):
            dump(options)


@pytest.mark.parametrize("engine", ["mysql"])
async def test_what_a_dump_says_of_its_own_server_is_left_out(engine, stores, workload_of, tmp_path):
    (tmp_path / "dump.sql").write_text("""
        SET @MYSQLDUMP_TEMP_LOG_BIN = @@SESSION.SQL_LOG_BIN;
        SET @@SESSION.SQL_LOG_BIN= 0;
        SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ '3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5,
        4e11fa47-71ca-11e1-9e33-c80aa9429562:1';
        /*!50001 CREATE ALGORITHM=UNDEFINED */
        /*!50013 DEFINER=`nobody`@`%` SQL SECURITY DEFINER */
        /*!50001 VIEW `one` AS select 1 AS `n` */;
        SET @@SESSION.SQL_LOG_BIN = @MYSQLDUMP_TEMP_LOG_BIN;
    """)
    made = await stores(workload_of(WORKLOAD.format(engine=engine, path="dump.sql")))
    assert await made.rows("bank", "SELECT n, locate('3e11fa47', @@gtid_purged) FROM one") == [(1, 0)]
