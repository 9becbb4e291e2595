"""Copying a scratch database within a PostgreSQL server."""

from harness.engines.engine import Admin

_SETTINGS = """
    SELECT split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1)
    FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase CROSS JOIN unnest(setconfig) AS setting
    WHERE datname = '{}' AND setrole = 0"""


async def copy_database(session: Admin, source: str, name: str) -> None:
    """With what ALTER DATABASE has set, which a template does not pass on."""
    await session.run(f'CREATE DATABASE "{name}" TEMPLATE "{source}"')
    for key, value in await session.run(_SETTINGS.format(source)):
        await session.run(
            f"SELECT set_config('{key}', $indoubt${value}$indoubt$, true);"
            f' ALTER DATABASE "{name}" SET {key} FROM CURRENT'
        )
