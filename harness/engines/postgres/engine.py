"""PostgreSQL: how to install and start it."""

import signal

from coordinators.model import Address
from harness.engines.checks import lists_branches
from harness.engines.engine import Engine, Storage
from harness.engines.model import LOOPBACK, USER, Command, Description, Home
from harness.engines.postgres import checks, standby
from harness.engines.postgres.admin import connect
from harness.engines.postgres.catalogue import CATALOGUE
from harness.engines.postgres.commit_log import open_log
from harness.engines.postgres.copying import copy_database
from harness.engines.postgres.wire import WIRE
from harness.engines.sql_database import SqlDatabase

OLDEST = 15
SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "full_page_writes": "on",
    "max_prepared_transactions": "1024",
    "max_connections": "600",
    "wal_level": "logical",
    "max_replication_slots": "32",
    "max_wal_senders": "32",
}
REPORTED = (*SETTINGS, "wal_sync_method", "synchronous_standby_names", "shared_buffers", "server_encoding")


def _prepare(home: Home, password: str) -> Command:
    return [
        home.programs["initdb"],
        f"--pgdata={home.data}",
        f"--username={USER}",
        f"--pwfile={home.write('password', password)}",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        "--locale=C",
        "--no-sync",  # of the empty cluster only, which need not survive a power cut
        "--no-instructions",
    ]


def _command(home: Home, port: int) -> Command:
    settings = {
        **SETTINGS,
        "listen_addresses": LOOPBACK,
        "port": port,
        "unix_socket_directories": "",
        "dynamic_shared_memory_type": "mmap",  # files in the data folder; a kill would leak those in /dev/shm
    }
    flags = [f"--{key}={value}" for key, value in settings.items()]
    return [home.programs["postgres"], "-D", home.data, *flags]


async def _ping(address: Address) -> None:
    async with connect(address) as session:
        await session.run("SELECT 1")


async def _describe(address: Address) -> Description:
    async with connect(address) as session:
        shown = {row[0]: row[1] for row in await session.run("SHOW ALL")}
    version = shown["server_version"].split()[0]
    settings = {key: shown[key] for key in REPORTED if key in shown}
    if int(shown["server_version_num"]) < OLDEST * 10000:
        return Description(version, settings, f"PostgreSQL {version} is too old; use {OLDEST} or later")
    return Description(version, settings, encrypted=session.encrypted)


ENGINE = Engine(
    name="postgres",
    title="PostgreSQL",
    ports={"postgresql": 5432, "postgres": 5432},
    database="postgres",
    package="postgresql",
    version="18",
    programs=("initdb", "postgres"),
    settings=SETTINGS,
    prepare=_prepare,
    command=_command,
    ping=_ping,
    describe=_describe,
    check=checks.check,
    negotiates_tls=True,
    replication=standby.REPLICATION,
    storage=Storage(
        connect,
        SqlDatabase,
        sql=True,
        fix_to_create="ALTER ROLE {user} CREATEDB;",
        fix_to_follow="ALTER SYSTEM SET wal_level = logical; restart the server;"
        " ALTER ROLE {user} REPLICATION;",
        check_recovery=lists_branches,
        catalogue=CATALOGUE,
        wire=WIRE,
        open_log=open_log,
        copy_database=copy_database,
    ),
    stop_signal=signal.SIGINT,  # the fast shutdown that service managers ask for; SIGTERM waits for clients
)
