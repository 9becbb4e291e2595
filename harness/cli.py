"""The command line. It only parses; each command's work is imported when that command runs."""

import atexit
import gc
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO, cast

import typer

from harness.commands.output import TextOutput
from harness.errors import first_cause, in_words
from workloads.errors import InputError

if TYPE_CHECKING:
    from harness.runner.shared import Options

app = typer.Typer(
    help="Two-phase commit or a saga? Run both on real databases, break them, and audit every operation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, passwords among them
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"indoubt {version('indoubt')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Only declares the option."""


def _url(server: str, scheme: str) -> object:
    text = f"Your own {server} server, as {scheme}://... (or INDOUBT_{server.upper()}_URL)."
    return typer.Option(f"--{server}", metavar="URL", help=text)


ScenarioName = Annotated[str, typer.Argument(metavar="[SCENARIO]", help="A built-in name or a file.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A new or empty folder for the results.")]
JUnit = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the result as JUnit XML, for CI.")
]
Protocols = Annotated[
    list[str] | None, typer.Option("--protocol", metavar="NAME", help="Repeat for several.")
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a scenario key: load.rate=100."),
]
Keep = Annotated[bool, typer.Option("--keep", help="Leave the scratch databases on your own servers.")]
Binaries = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Your own server programs, in place of the download.")
]
Postgres = Annotated[str | None, _url("postgres", "postgresql")]
Mysql = Annotated[str | None, _url("mysql", "mysql")]
Log = Annotated[str | None, _url("log", "postgresql")]
Broker = Annotated[str | None, _url("broker", "mqtt")]
Redis = Annotated[str | None, _url("redis", "redis")]
Servers = Annotated[
    list[str] | None,
    typer.Option(
        "--server", metavar="NAME=URL", help="Your own server for any name (or INDOUBT_SERVER_NAME_URL)."
    ),
]
LocalWorkers = Annotated[
    int, typer.Option(metavar="N", min=0, max=64, help="Send the load from this many Locust workers.")
]
RemoteWorkers = Annotated[
    int, typer.Option(metavar="N", min=0, max=256, help="Wait for this many workers on other machines.")
]
Listen = Annotated[
    str | None, typer.Option(metavar="HOST[:PORT]", help="This machine's address for remote workers.")
]


def _options(binaries: Path | None, keep: bool, named: list[str] | None, **urls: str | None) -> "Options":
    from harness.engines.options import ServerOptions
    from harness.runner.shared import Options

    return Options(ServerOptions.from_environment(urls, binaries, named or ()), keep)


def _with_workers(options: "Options", local: int, remote: int, listen: str | None) -> "Options":
    from harness.load.options import Workers

    return replace(options, workers=Workers.asked(local, remote, listen))


@app.command()
def run(
    scenario: ScenarioName = "coordinator-crash",
    out: Out = None,
    junit: JUnit = None,
    protocols: Protocols = None,
    sets: Sets = None,
    keep: Keep = False,
    postgres: Postgres = None,
    mysql: Mysql = None,
    log: Log = None,
    broker: Broker = None,
    redis: Redis = None,
    servers: Servers = None,
    binaries: Binaries = None,
    workers: LocalWorkers = 0,
    remote_workers: RemoteWorkers = 0,
    listen: Listen = None,
) -> None:
    """Run a scenario and write its report."""
    from harness.commands import run as command
    from harness.commands.junit_file import status_of

    options = _options(
        binaries, keep, servers, postgres=postgres, mysql=mysql, log=log, broker=broker, redis=redis
    )
    options = _with_workers(options, workers, remote_workers, listen)
    work = partial(command.run, scenario, protocols or (), sets or (), out, options)
    raise typer.Exit(status_of(work, scenario, junit))


@app.command()
def crash(
    scenario: ScenarioName = "crash-matrix",
    out: Out = None,
    junit: JUnit = None,
    protocols: Protocols = None,
    sets: Sets = None,
    points: Annotated[
        list[str] | None, typer.Option("--point", metavar="NAME", help="Only this point; repeat for several.")
    ] = None,
    keep: Keep = False,
    postgres: Postgres = None,
    mysql: Mysql = None,
    log: Log = None,
    broker: Broker = None,
    redis: Redis = None,
    servers: Servers = None,
    binaries: Binaries = None,
) -> None:
    """Kill each protocol at each of its points, and audit."""
    from harness.commands import run as command
    from harness.commands.junit_file import status_of

    options = _options(
        binaries, keep, servers, postgres=postgres, mysql=mysql, log=log, broker=broker, redis=redis
    )
    work = partial(command.crash, scenario, protocols or (), sets or (), points or (), out, options)
    raise typer.Exit(status_of(work, scenario, junit))


@app.command()
def ui(
    scenario: ScenarioName = "",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 is any free port.")] = 8089,
    out: Out = None,
    protocols: Protocols = None,
    sets: Sets = None,
    keep: Keep = False,
    postgres: Postgres = None,
    mysql: Mysql = None,
    log: Log = None,
    broker: Broker = None,
    redis: Redis = None,
    servers: Servers = None,
    binaries: Binaries = None,
    workers: LocalWorkers = 0,
    remote_workers: RemoteWorkers = 0,
    listen: Listen = None,
) -> None:
    """Start and break the protocols by hand, in Locust's web UI."""
    from harness.commands import ui

    options = _options(
        binaries, keep, servers, postgres=postgres, mysql=mysql, log=log, broker=broker, redis=redis
    )
    options = _with_workers(options, workers, remote_workers, listen)
    raise typer.Exit(ui.ui(scenario, protocols or (), sets or (), out, port, options))


@app.command()
def worker(
    master: Annotated[str, typer.Argument(metavar="HOST[:PORT]", help="What the run was given as --listen.")],
) -> None:
    """Send load for a run on another machine."""
    from harness.commands import worker

    worker.worker(master)


@app.command()
def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="One saved run, or several to join.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write the report.")] = None,
) -> None:
    """Rebuild the audit and the report from saved runs."""
    from harness.commands import report as command

    raise typer.Exit(command.show_report(folders, out).exit_status)


@app.command()
def compare(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="A saved run from before a change.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The same scenario, run after it.")],
    tolerance: Annotated[
        str, typer.Option(metavar="SHARE", help="How much worse a figure may be: 0.2 is 20%.")
    ] = "0.2",
) -> None:
    """Say whether one saved run is worse than another: a gate for CI."""
    from harness.commands import compare as command

    raise typer.Exit(command.compare(base, new, tolerance))


@app.command()
def explain(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A saved run.")],
    operation: Annotated[str, typer.Argument(metavar="OPERATION", help="An operation id from its report.")],
) -> None:
    """Print one operation's timeline."""
    from harness.commands import report as command

    raise typer.Exit(command.explain(folder, operation))


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write them.")] = Path(),
    example: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="booking; checkout: a card provider and an order log; or app: crash your own application.",
        ),
    ] = "booking",
) -> None:
    """Write a commented workload and scenario to start from."""
    from harness.commands import init as command

    raise typer.Exit(command.init(folder, example))


@app.command()
def doctor(
    scenario: ScenarioName = "coordinator-crash",
    protocols: Protocols = None,
    sets: Sets = None,
    postgres: Postgres = None,
    mysql: Mysql = None,
    log: Log = None,
    broker: Broker = None,
    redis: Redis = None,
    servers: Servers = None,
    binaries: Binaries = None,
) -> None:
    """Check the servers, try each step and its undo, and say what to fix."""
    from harness.commands import doctor as command

    options = _options(
        binaries, False, servers, postgres=postgres, mysql=mysql, log=log, broker=broker, redis=redis
    )
    raise typer.Exit(command.doctor(scenario, protocols or (), sets or (), options))


@app.command()
def recover(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run that crashed, or was kept.")],
    apply: Annotated[bool, typer.Option("--apply", help="Take the listed actions.")] = False,
    drop: Annotated[bool, typer.Option("--drop", help="Remove the run's databases.")] = False,
    postgres: Postgres = None,
    mysql: Mysql = None,
    log: Log = None,
    broker: Broker = None,
    redis: Redis = None,
    servers: Servers = None,
) -> None:
    """List what a run left unfinished on your servers, and finish it."""
    from harness.commands import recover as command

    options = _options(
        None, False, servers, postgres=postgres, mysql=mysql, log=log, broker=broker, redis=redis
    )
    raise typer.Exit(command.recover(folder, options.servers, apply=apply, drop=drop))


@app.command("list")
def list_all(
    points: Annotated[bool, typer.Option("--points", help="List each protocol's points.")] = False,
) -> None:
    """List the built-in scenarios, workloads and protocols."""
    from harness.commands import list as command

    raise typer.Exit(command.list_all(points))


def main() -> None:
    """Status 1 is a finding, so nothing but a command's own answer may end with it."""
    # Searching pandas' and SciPy's objects for cycles, as they load and again at exit, only delays a command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    sys.stdout = sys.stdout and cast(TextIO, TextOutput(sys.stdout, needed=True))
    sys.stderr = sys.stderr and cast(TextIO, TextOutput(sys.stderr, needed=False))
    try:
        try:
            status = _status()
        finally:
            print(end="", flush=True)
    except BaseException as error:
        print(f"indoubt: {in_words(error)}", file=sys.stderr)
        status = 2 if isinstance(first_cause(error), InputError) else 3
    sys.exit(status)


def _status() -> int | str | None:
    try:
        app(prog_name="indoubt")
    except SystemExit as ending:
        if ending.code in (0, 2) or isinstance(ending.__context__, typer.Exit):
            return ending.code
        raise ending.__context__ or ending from None  # Typer gives 1 for some errors
    return 0
