"""Reading one trial's database connections, and keeping what they show."""

import os
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from coordinators.points import Points
from harness.faults.wire.tap import Taps
from harness.faults.wire.transactions import Traffic
from harness.processes.nodes import Nodes
from harness.runfolder.manifest import XIDS, xid_line
from harness.systems.databases import Databases
from harness.systems.system import Layout

WIRE_EVENTS = "events/wire.tsv"  # in a trial's folder
ID_LENGTH = 20  # where ids must be found in the traffic


def id_prefix(layout: Layout, number: int) -> str:
    return f"t{number}-".ljust(ID_LENGTH * layout.wired, "0")


def open_taps(databases: Databases, nodes: Nodes, prefix: str, folder: Path, stack: AsyncExitStack) -> Taps:
    layout = databases.layout

    def appending(name: str) -> int:
        file = os.open(folder / name, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        stack.callback(os.close, file)
        return file

    xids = appending(XIDS) if layout.service else None

    def claim(store: str, xid: str, ours: bool) -> None:
        if xids and (known := databases.stores[store].place.xids) is not None:
            os.write(xids, xid_line(store, xid, ours))
            (known.add if ours else known.discard)(xid)

    storages = {name: databases.stores[name].place.server.storage for name in layout.own_stores}
    wires = {name: storage.wire for name, storage in storages.items() if storage.wire}
    points = Points(partial(os.write, appending(WIRE_EVENTS)))
    traffic = Traffic(layout.setting.workload, layout.setting.seed, prefix, wires, points, claim)
    return Taps(traffic, nodes, stack, halves=bool(layout.service))
