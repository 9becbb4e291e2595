"""`indoubt list`."""

from collections.abc import Iterable

from rich.table import Table

from harness.commands.terminal import Terminal
from harness.scenario import file as scenario_file
from harness.systems.table import SYSTEMS
from workloads import loader


def list_all(points: bool) -> int:
    if points:
        for name, protocol in SYSTEMS.items():
            rows = [
                (point.name, point.process, f"a crash at {point.after}" if point.after else point.needs)
                for point in protocol.points
            ]
            _show(f"Points of {name}, with the process that reaches each and what must happen first", rows)
    else:
        _show("Scenarios", scenario_file.built_in().items())
        _show("Workloads", loader.built_in().items())
        _show("Protocols", ((name, protocol.about) for name, protocol in SYSTEMS.items()))
    return 0


def _show(title: str, rows: Iterable[tuple[str, ...]]) -> None:
    console, table = Terminal(), Table(box=None, show_header=False)
    table.add_column(no_wrap=True, style="cyan")
    for row in rows:
        table.add_row(*row)
    console.print(title, style="bold")
    console.print(table, "")
