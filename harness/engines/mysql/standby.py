"""MySQL: a standby that follows by GTID, semi-synchronously if the primary waits."""

from coordinators.model import Address
from harness.engines.engine import Admin, Replication
from harness.engines.model import Home, QueryError

# After this the primary stops waiting, for good and with no warning. It is 49 days.
ENDLESS_MS = 2**32 - 1
DAY_MS = 86_400_000
_GTIDS = ["--gtid_mode=ON", "--enforce_gtid_consistency=ON"]


def _primary_flags(waits: bool) -> list[str]:
    waiting = [
        "--plugin-load-add=semisync_source.so",
        "--rpl_semi_sync_source_enabled=ON",
        f"--rpl_semi_sync_source_timeout={ENDLESS_MS}",
    ]
    return [*_GTIDS, "--server_id=1", *waiting * waits]


def _standby_flags(home: Home, primary: Address) -> list[str]:
    return [
        *_GTIDS,
        "--server_id=2",
        "--relay_log=relay",
        "--super_read_only=ON",
        "--replica_parallel_workers=1",
        "--plugin-load-add=semisync_replica.so",
        "--rpl_semi_sync_replica_enabled=ON",
    ]


async def _follow(standby: Admin, primary: Address) -> None:
    await standby.run(
        f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '{primary.host}', SOURCE_PORT = {primary.port},"
        " SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 0, GET_SOURCE_PUBLIC_KEY = 1,"
        " SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 1000000"
    )
    await standby.run(f"START REPLICA USER = '{primary.user}' PASSWORD = '{primary.password}'")


async def _has_caught_up(primary: Admin, standby: Admin) -> bool:
    [(executed,)] = await primary.run("SELECT @@gtid_executed")
    [(applied,)] = await standby.run(f"SELECT GTID_SUBSET('{executed}', @@gtid_executed)")
    return bool(applied)


async def _promote(standby: Admin) -> None:
    """Until its relay log is applied, it lacks branches that it has received."""
    await standby.run("STOP REPLICA IO_THREAD")
    [(received,)] = await standby.run(
        "SELECT received_transaction_set FROM performance_schema.replication_connection_status"
    )
    while await standby.run(f"SELECT WAIT_FOR_EXECUTED_GTID_SET('{received}', 0.2)") != [(0,)]:
        if why := await _why_stalled(standby):
            raise QueryError(why)
    for statement in ("STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF"):
        await standby.run(statement)


async def _why_stalled(standby: Admin) -> str | None:
    """It has one applier, and no other writer. So a lock that the applier waits for is never released."""
    locked = await standby.run(
        "SELECT object_name FROM performance_schema.data_lock_waits"
        " JOIN performance_schema.data_locks ON engine_lock_id = requesting_engine_lock_id"
    )
    if locked:
        return (
            f'it waits for ever to change the table "{locked[0][0]}", where a prepared XA branch holds locks'
            " that the primary did not take. That happens in a table with no key: give it a primary key"
        )
    errors = await standby.run(
        "SELECT last_error_message FROM performance_schema.replication_applier_status_by_worker"
        " WHERE last_error_number <> 0"
    )
    return f"it stopped applying its relay log: {errors[0][0]}" if errors else None


async def _why_not_waiting(primary: Admin) -> str | None:
    shown = await primary.run("SHOW GLOBAL VARIABLES LIKE 'rpl_semi_sync%'")
    shown += await primary.run("SHOW GLOBAL STATUS LIKE 'rpl_semi_sync%'")
    settings = {
        name.lower().replace("_master_", "_source_").removeprefix("rpl_semi_sync_source_"): value
        for name, value in shown
    }
    if settings.get("status") != "ON":
        return "semi-synchronous replication is off, or has timed out"
    if "OFF" in (settings.get("wait_no_replica"), settings.get("wait_no_slave")):
        return "it commits alone once its replica has gone; set rpl_semi_sync_source_wait_no_replica to ON"
    if int(settings["timeout"]) < DAY_MS:
        return f"it gives up after {settings['timeout']} ms; set rpl_semi_sync_source_timeout to {ENDLESS_MS}"
    return None if settings["wait_point"] == "AFTER_SYNC" else "its wait point is not AFTER_SYNC"


REPLICATION = Replication(
    _primary_flags,
    _standby_flags,
    _follow,
    _has_caught_up,
    _promote,
    _why_stalled,
    _why_not_waiting,
    own_files=("auto.cnf",),
    own_settings=("gtid_mode",),
)
