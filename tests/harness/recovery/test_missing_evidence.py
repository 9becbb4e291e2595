"""A run folder that is damaged, or a server that is gone: nothing is guessed, and the rest is done."""

import signal
from contextlib import asynccontextmanager, contextmanager

from harness.systems.log_database import LogDatabase
from harness.systems.table import SYSTEMS
from tests.support.outside import TOTAL, manifests, stuck_at


@contextmanager
def replaced(path, content):
    """With None, the file is missing."""
    kept = path.read_bytes()
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    yield
    path.write_bytes(kept)


@asynccontextmanager
async def down(server):
    await server.kill()
    try:
        yield
    finally:
        await server.start()


async def prepared_in_postgres(outside, folder):
    gids = await outside.ask("postgres", "SELECT gid FROM pg_prepared_xacts")
    return [gid for (gid,) in gids if gid.startswith(manifests(folder)[0]["namespace"])]


async def assert_recovers(outside, folder, without=()):
    done = await outside.indoubt("recover", folder, "--apply", without=without)
    assert (done.status, await outside.money(folder)) == (0, TOTAL), done.output
    await outside.indoubt("recover", folder, "--drop", without=without)
    assert await outside.left(folder) == (set(), set())


async def test_with_no_log_a_half_committed_transfer_outlasts_every_damaged_file(new, stop):
    folder = (await stop("2pc", "half-done", died=["log"])).folder
    trial = folder / "trials/001-2pc"
    (events,) = trial.glob("events/*-coordinator.tsv")
    _, prepared = await new.left(folder)

    async def refuses(status, cause):
        done = await new.indoubt("recover", folder, "--apply", "--drop", without=["log"])
        assert (done.status, cause in done.output) == (status, True), done.output
        assert (await new.left(folder))[1] == prepared

    with replaced(events, None):
        await refuses(3, "coordinator.tsv is missing")
    with replaced(events, b""):
        (trial / "events.parquet").write_bytes(b"PAR1 cut short")
        await refuses(3, "events.parquet cannot be read")
        (trial / "events.parquet").unlink()
    with replaced(trial / "databases.json", None):
        done = await new.indoubt("recover", folder, "--apply", without=["log"])
        assert (done.status, "databases.json cannot be read" in done.output) == (2, True), done.output

    lines = events.read_bytes().splitlines(keepends=True)
    last_commit = max(number for number, line in enumerate(lines) if b"held here" in line)
    held = lines[last_commit].split(b"\t")[7]
    cut = next(n for n, line in enumerate(lines) if b"\tcommit-sent\t" in line and b"\t%b\t" % held in line)
    # Other attempts keep their lines: a prepared one with none could be the half-committed one too.
    kept = (line for n, line in enumerate(lines) if n < cut or b"\t%b\t" % held not in line)
    with replaced(events, b"".join(kept)), replaced(trial / "start.json", None):
        done = await new.indoubt("recover", folder, "--apply", without=["log"])
    assert "has committed in another store" in done.output
    assert (done.status, "start.json cannot be read" in done.output) == (2, True), done.output
    await assert_recovers(new, folder, without=["log"])


async def test_a_log_that_is_missing_or_made_again_aborts_nothing(new, stop):
    run = await stop("2pc", "after-log-commit")
    folder, name = run.folder, run.databases.namespace

    async def refuses(cause):
        done = await new.indoubt("recover", folder, "--apply")
        assert (done.status, cause in done.output) == (3, True), done.output
        assert len(await run.prepared()) == 2

    await new.ask("log", f"ALTER DATABASE {name} RENAME TO {name}_aside")
    await refuses(f"has no database {name}")
    again = LogDatabase(new.servers["log"], name, SYSTEMS["2pc"].log)
    await again.create(tailed=False)
    await refuses("is not the run's")
    await again.drop()
    await new.ask("log", f"ALTER DATABASE {name}_aside RENAME TO {name}")

    async with down(new.servers["mysql"]):
        done = await new.indoubt("recover", folder, "--apply")
        assert (done.status, "cannot connect to the mysql server" in done.output) == (3, True), done.output
        assert not await prepared_in_postgres(new, folder)
    await assert_recovers(new, folder)


async def test_a_run_that_loses_a_server_finishes_its_branches_on_the_others(new, tmp_path):
    async with new.started(tmp_path, stuck_at("after-log-commit", "2pc"), without=["log"]) as run:
        await run.until_held()
        async with down(new.servers["mysql"]):
            assert await run.end(signal.SIGTERM) == 3
    assert not await prepared_in_postgres(new, run.folder), run.output
    assert "the mysql server" in run.output and "indoubt recover" in run.output
    await assert_recovers(new, run.folder, without=["log"])  # only the witness shows that commit
