"""How the peers are put together. Only a peer's own fork server imports its library."""

import os
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

from coordinators.model import Coordinator
from coordinators.points import HALF_DONE, Need, Point, around
from coordinators.stores.branches import Branches
from coordinators.twophase.coordinator import HALF_PREPARED
from harness.systems.parts import Parts
from workloads.errors import InputError

SESSION_POINTS = (
    *around("step"),
    *around("prepare"),
    Point(HALF_PREPARED, needs=Need.TWO_STORES),
    *around("commit"),
    Point(HALF_DONE, needs=Need.TWO_STORES),
    *around("rollback", needs=Need.LOST_VOTE),
)
WORKFLOW_POINTS = (
    *around("do-commit"),
    Point(HALF_DONE, needs=Need.TWO_STORES),
    *around("undo-commit", needs=Need.UNDO),
    *around("confirm-commit", needs=Need.CONFIRM),
)


@dataclass(frozen=True)
class Peer:
    module: str
    libraries: tuple[str, ...]
    recovers: bool  # whether it finishes its work after a crash
    follow_ups: bool  # whether it runs after_commit steps itself, with no broker
    unfinished: str = ""  # a query on the log for the operations that it has yet to finish
    schema: str = ""  # where it makes its own tables, in each PostgreSQL database


SQLALCHEMY = Peer("coordinators.peers.two_phase_session", ("sqlalchemy",), recovers=False, follow_ups=False)
DBOS = Peer(
    "coordinators.peers.workflow",
    ("dbos", "sqlalchemy"),
    recovers=True,
    follow_ups=True,
    unfinished="SELECT coalesce(parent_workflow_id, workflow_uuid) FROM dbos.workflow_status"
    " WHERE status <> 'SUCCESS'",
    schema="dbos",
)


def check_installed(name: str, peer: Peer) -> None:
    if not all(map(find_spec, peer.libraries)):
        raise InputError(
            f"the protocol {name} needs the peers extra. In indoubt's source folder: pip install '.[peers]'"
        )


def load(module: str) -> None:
    """The variables of the user's own DBOS application could connect ours to its services."""
    for name in [name for name in os.environ if name.startswith("DBOS_")]:
        del os.environ[name]
    import_module(module)


def session(parts: Parts) -> Coordinator:
    from coordinators.peers.two_phase_session import TwoPhaseSession

    spec = parts.spec
    xids = {
        name: Branches(name, number, parts.database(name), spec.namespace).xid
        for number, name in enumerate(spec.stores)
    }
    dispatches = {name: parts.store_dispatch(name) for name in spec.stores}
    return TwoPhaseSession(spec.stores, xids, dispatches, parts.tuning, parts.points)


def workflows(parts: Parts) -> Coordinator:
    from coordinators.peers.workflow import Workflows

    spec = parts.spec
    assert spec.log
    return Workflows(spec.name, spec.transactions, spec.stores, spec.log, parts.tuning, parts.points)
