"""`indoubt ui`."""

import asyncio
import itertools
import json
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.commands.signals import run_to_end
from harness.commands.terminal import Terminal
from harness.engines.model import LOOPBACK
from harness.errors import RunError
from harness.load.job import PANEL_SOCKET
from harness.load.options import free_port
from harness.processes.logs import tail
from harness.report import Report
from harness.runner import records
from harness.runner.shared import Options, open_shared
from harness.scenario.file import load_scenario
from harness.systems.needs import check_has_steps, check_servers, check_workers, needed_servers
from harness.systems.table import CATALOG
from harness.web.form import GENTLE_RATE_PER_S, Form
from harness.web.panel import Panel, Refusal, replay_command
from workloads.errors import InputError

MAX_REQUEST_BYTES = 2**20


def ui(
    name: str, protocols: Sequence[str], sets: Sequence[str], out: Path | None, port: int, options: Options
) -> int:
    if not name:
        name, sets = "coordinator-crash", [f"load.rate={GENTLE_RATE_PER_S}", *sets]
    scenario = load_scenario(name, catalog=CATALOG, protocols=protocols, sets=sets)
    check_has_steps(scenario, "ui")
    check_servers(scenario, options.servers)
    check_workers(scenario, options.workers)
    form = Form(scenario, CATALOG)
    options = replace(options, page_port=free_port(LOOPBACK, port, "--port"))
    run_to_end(_serve(form, records.new_folder(out, "ui"), options))
    return 0


async def _serve(form: Form, folder: Path, options: Options) -> None:
    console, first = Terminal(), form.first
    say = partial(console.print, soft_wrap=True)

    def show(report: Report) -> None:
        report.show(console)
        say(f"Report: {report.path}\nReplay: {replay_command(report.path.parent)}")

    say("Starting the servers.")
    async with open_shared(folder, needed_servers(first), form.commands, options, say) as shared:
        panel, path = Panel(shared, form, CATALOG, show), shared.supervisor.folder / PANEL_SOCKET
        listener = await asyncio.start_unix_server(partial(_answer, panel), path, limit=MAX_REQUEST_BYTES)
        path.chmod(0o600)
        _on_first_signal(panel.close)
        say(f"Open http://{LOOPBACK}:{options.page_port} in a browser. Ctrl-C ends it.")
        with closing(listener):
            locust = asyncio.create_task(shared.generator.process.wait())
            locust.add_done_callback(lambda _: panel.close())
            await panel.run()
        if not locust.cancel():
            raise RunError(f"Locust ended by itself{tail(shared.generator.log)}")


def _on_first_signal(close: Callable[[], None]) -> None:
    """A second one abandons the work, as it does in a run."""
    main = asyncio.current_task()
    assert main
    endings: Iterator[Callable[[], object]] = itertools.chain([close], itertools.repeat(main.cancel))
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signum) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(signum, lambda: next(endings)())


async def _answer(panel: Panel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """One request from the page's routes: the name of a method of the panel, and its arguments."""
    with closing(writer), suppress(ConnectionError):
        name, *arguments = json.loads(await reader.readline())
        try:
            answer = 200, await getattr(panel, name)(*arguments)
        except InputError as error:
            answer = 400, str(error)
        except Refusal as refusal:
            answer = refusal.args
        writer.write(json.dumps(answer).encode() + b"\n")
        await writer.drain()
