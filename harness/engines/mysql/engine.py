"""MySQL: how to install and start it."""

import re
from collections.abc import Mapping
from dataclasses import replace

from coordinators.model import Address
from harness.engines.engine import Engine, Storage
from harness.engines.model import LOOPBACK, USER, Command, Description, Home, QueryError
from harness.engines.mysql import checks, standby
from harness.engines.mysql.admin import connect
from harness.engines.mysql.catalogue import CATALOGUE
from harness.engines.mysql.commit_log import open_log
from harness.engines.mysql.copying import copy_database
from harness.engines.mysql.wire import WIRE
from harness.engines.sql_database import SqlDatabase

OLDEST = (8, 4)
SETTINGS = {
    "log_bin": "binlog",
    "sync_binlog": "1",
    "innodb_flush_log_at_trx_commit": "1",
    "binlog_row_metadata": "FULL",
    "xa_detach_on_prepare": "ON",
    "max_connections": "600",
    "performance_schema": "ON",
    "mysqlx": "OFF",
}
REPORTED = (
    *SETTINGS,
    "binlog_format",
    "gtid_mode",
    "innodb_doublewrite",
    "innodb_flush_method",
    "innodb_buffer_pool_size",
    "character_set_server",
)


def refusal(variables: Mapping[str, str]) -> str | None:
    version = variables["version"]
    attached = "keeps a prepared XA branch on its connection, where recovery cannot finish it"
    if "mariadb" in f"{version} {variables.get('version_comment')}".lower():
        return f"MariaDB ({version}) {attached}; use MySQL 8.4 or later"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        return (
            f"MySQL {version} is too old: earlier releases keep a prepared XA branch on its connection,"
            " or can lose it in a crash; use 8.4 or later"
        )
    if variables.get("xa_detach_on_prepare") != "ON":
        return f"MySQL {version} with xa_detach_on_prepare off {attached}; turn that setting on"
    return None


_NO_TLS = "the URL asks for TLS and the server offers none"
_BAD_HANDSHAKE = "(error 1043)"  # the answer to a client that wants TLS, if the server has none


def _mysqld(home: Home) -> Command:
    # Unused certificates would cost three RSA keys at the first start.
    return [home.programs["mysqld"], "--no-defaults", f"--datadir={home.data}", "--auto-generate-certs=OFF"]


def _prepare(home: Home, password: str) -> Command:
    accounts = (
        f"CREATE USER {USER}@'%' IDENTIFIED BY '{password}';\n"
        f"GRANT ALL ON *.* TO {USER}@'%' WITH GRANT OPTION;\n"
        "ALTER USER root@localhost ACCOUNT LOCK;\n"
    )
    return [
        *_mysqld(home),
        "--initialize-insecure",
        f"--init-file={home.write('accounts.sql', accounts)}",
        f"--tmpdir={home.folder}",
        # For making the empty data folder only, which need not survive a power cut.
        "--innodb-flush-method=nosync",
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-doublewrite=OFF",
        "--innodb-redo-log-capacity=32M",
        "--innodb-log-writer-threads=OFF",
    ]


def _command(home: Home, port: int) -> Command:
    settings = {
        **SETTINGS,
        "bind_address": LOOPBACK,
        "port": port,
        "socket": home.folder / "socket",
        "tmpdir": home.folder,
        "skip_name_resolve": "ON",
        "secure_file_priv": "NULL",
    }
    return [*_mysqld(home), *(f"--{key}={value}" for key, value in settings.items())]


async def _ping(address: Address) -> None:
    async with connect(address) as session:
        await session.run("SELECT 1")


async def _describe(address: Address) -> Description:
    try:
        return await _read_description(address)
    except QueryError as error:
        if not address.tls or not str(error).endswith(_BAD_HANDSHAKE):
            raise
        if address.tls.mode != "prefer":
            raise QueryError(f"{_NO_TLS}: {error}") from None
        return await _read_description(replace(address, tls=None))


async def _read_description(address: Address) -> Description:
    async with connect(address) as session:
        variables = {row[0]: row[1] for row in await session.run("SHOW GLOBAL VARIABLES")}
        cipher = await session.run("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
    settings = {key: variables[key] for key in REPORTED if key in variables}
    encrypted = bool(cipher[0][1])
    if address.tls and address.tls.mode != "prefer" and not encrypted:  # aiomysql goes on without it
        return Description(variables["version"], settings, _NO_TLS)
    return Description(variables["version"], settings, refusal(variables), encrypted)


ENGINE = Engine(
    name="mysql",
    title="MySQL",
    ports={"mysql": 3306},
    database="",
    package="mysql-server",
    version="9",
    programs=("mysqld",),
    settings=SETTINGS,
    prepare=_prepare,
    command=_command,
    ping=_ping,
    describe=_describe,
    check=checks.check,
    tune=checks.part_formats,
    negotiates_tls=True,
    replication=standby.REPLICATION,
    storage=Storage(
        connect,
        SqlDatabase,
        sql=True,
        fix_to_create=r"GRANT ALL ON `indoubt\_%`.* TO {user};",
        fix_to_follow="GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user};"
        " SET PERSIST binlog_format = ROW, binlog_row_metadata = FULL;",
        before_our_tables=("SET default_storage_engine = InnoDB",),  # so that they roll back
        check_recovery=checks.check_recovery,
        one_manager=True,
        catalogue=CATALOGUE,
        wire=WIRE,
        open_log=open_log,
        copy_database=copy_database,
    ),
)
