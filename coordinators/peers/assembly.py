"""Puts a peer's process together. Importing this imports no peer's library."""

import os
from importlib import import_module

from coordinators.messaging.assembly import Messaging
from coordinators.model import Coordinator
from coordinators.points import HALF_DONE, HALF_PREPARED, Need, Point, around
from coordinators.runtime.resources import Resources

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


def load(module: str) -> None:
    """The variables of the user's own DBOS application could connect ours to its services."""
    for name in [name for name in os.environ if name.startswith("DBOS_")]:
        del os.environ[name]
    import_module(module)


def session(resources: Resources) -> Coordinator:
    from coordinators.peers.two_phase_session import TwoPhaseSession

    stores, messaging = resources.spec.stores, Messaging(resources)
    xids = {name: branches.xid for name, branches in resources.branches().items()}
    dispatches = {name: messaging.store_dispatch(name) for name in stores}
    return TwoPhaseSession(
        stores, resources.spec.transactions, xids, dispatches, resources.tuning, resources.points
    )


def workflows(resources: Resources) -> Coordinator:
    from coordinators.peers.workflow import Workflows

    spec = resources.spec
    assert spec.log
    return Workflows(spec.name, spec.transactions, spec.stores, spec.log, spec.tuning, resources.points)
