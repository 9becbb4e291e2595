"""PostgreSQL: a streaming standby."""

from coordinators.model import Address
from harness.engines.engine import Admin, Replication
from harness.engines.model import Home, QueryError

NAME = "standby"  # only it counts as synchronous, and not a relay that follows the log


def _primary_flags(waits: bool) -> list[str]:
    return ["--wal_keep_size=4GB", *[f"--synchronous_standby_names={NAME}"] * waits]


def _standby_flags(home: Home, primary: Address) -> list[str]:
    home.write("data/standby.signal", "")
    passfile = str(home.write("passfile", f"*:*:*:{primary.user}:{primary.password}"))
    quoted = passfile.replace("\\", "\\\\").replace("'", "\\'")
    login = f"user={primary.user} passfile='{quoted}' application_name={NAME} gssencmode=disable"
    return [
        f"--primary_conninfo=host={primary.host} port={primary.port} {login}",
        "--wal_retrieve_retry_interval=100ms",
    ]


async def _follow(standby: Admin, primary: Address) -> None:
    """Nothing to do: the start-up flags already name the primary."""


async def _has_caught_up(primary: Admin, standby: Admin) -> bool:
    streaming = f"application_name = '{NAME}' AND state = 'streaming'"
    return bool(
        await primary.run(
            f"SELECT 1 FROM pg_stat_replication WHERE {streaming} AND replay_lsn IS NOT NULL"
            " AND flush_lsn >= pg_current_wal_flush_lsn()"
        )
    )


async def _promote(standby: Admin) -> None:
    if await standby.run("SELECT pg_promote(true, 100)") != [(True,)]:
        raise QueryError("it was still applying its log after 100 s")


async def _why_stalled(standby: Admin) -> str | None:
    """No lock holds up its replay, and it ends if that fails."""
    [(paused,)] = await standby.run("SELECT pg_is_wal_replay_paused()")
    return "its replay is paused" if paused else None


async def _why_not_waiting(primary: Admin) -> str | None:
    [(names, commit)] = await primary.run(
        "SELECT current_setting('synchronous_standby_names'), current_setting('synchronous_commit')"
    )
    if not names:
        return "synchronous_standby_names is empty"
    return f"synchronous_commit is {commit}" if commit in ("off", "local") else None


REPLICATION = Replication(
    _primary_flags,
    _standby_flags,
    _follow,
    _has_caught_up,
    _promote,
    _why_stalled,
    _why_not_waiting,
    own_settings=("synchronous_standby_names",),
)
