"""Copying a scratch database within a MySQL server, which has no statement for that."""

from harness.engines.engine import Admin
from harness.engines.model import QueryError

_TABLES = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = '{}'"
_STORED_COLUMNS = """SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = '{}' AND generation_expression = '' ORDER BY ordinal_position"""
# Each kind of program: a query for their names, and the column in which SHOW CREATE gives the statement.
_PROGRAMS = (
    ("SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = '{}'", 2),
    (
        "SELECT 'TRIGGER', trigger_name FROM information_schema.triggers WHERE trigger_schema = '{}'"
        " ORDER BY action_order",
        2,
    ),
    ("SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = '{}'", 3),
)


async def copy_database(session: Admin, source: str, name: str) -> None:
    """Its tables with their rows, and then its routines, triggers, events and views."""
    await session.run(f"USE `{source}`")
    [(collation,)] = await session.run("SELECT @@collation_database")
    await session.run(f"CREATE DATABASE `{name}` COLLATE {collation}")
    await session.run(f"USE `{name}`")
    await session.run("SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO'")
    columns, views = await session.run(_STORED_COLUMNS.format(source)), []
    for table, kind in await session.run(_TABLES.format(source)):
        original = f"`{source}`.{_quoted(table)}"
        [(_, create, *_)] = await session.run(f"SHOW CREATE TABLE {original}")
        create = create.replace(f"`{source}`.", f"`{name}`.")
        if kind == "VIEW":
            views.append(create)
            continue
        stored = ", ".join(_quoted(column) for owner, column in columns if owner == table)
        await session.run(create)
        await session.run(f"INSERT INTO {_quoted(table)} ({stored}) SELECT {stored} FROM {original}")
    for listing, at in _PROGRAMS:
        for kind, program in await session.run(listing.format(source)):
            [row] = await session.run(f"SHOW CREATE {kind} `{source}`.{_quoted(program)}")
            await session.run(f"SET sql_mode = '{row[1]}'")
            await session.run(row[at].replace(f"`{source}`.", f"`{name}`."))
    await _create_views(session, views)


async def _create_views(session: Admin, views: list[str]) -> None:
    """One that reads another fails until that one exists."""
    while views:
        failed = {}
        for create in views:
            try:
                await session.run(create)
            except QueryError as error:
                failed[create] = error
        if len(failed) == len(views):
            raise failed[views[0]]
        views = list(failed)


def _quoted(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))
