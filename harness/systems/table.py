"""The table of protocols. An entry here is all that the harness, the crash matrix and the reports need."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from coordinators.controls.broken import DUAL_WRITE_POINTS, NoInbox, NoLog, PublishFirst, PublishOnce
from coordinators.model import Coordinator
from coordinators.points import HALF_DONE, Need, Point, around
from coordinators.runtime import lease, pruning
from coordinators.saga import log as saga_log
from coordinators.saga import orchestrator
from coordinators.saga.participant import points_in
from coordinators.stores.message import Dispatch
from coordinators.twophase import coordinator, recovery
from coordinators.twophase import log as decision_log
from harness.systems import peers, wiring
from harness.systems.parts import Parts


@dataclass(frozen=True)
class Protocol:
    about: str
    coordinator: Callable[[Parts], Coordinator]
    points: tuple[Point, ...]
    service: Callable[[Parts], object] = wiring.follow_up_service
    log: tuple[str, ...] | None = None  # its tables on the log server; None if it does not use one
    messages: bool = False  # whether it needs the broker and the services even without an after_commit step
    commands: bool = False  # whether the log has an outbox
    inbox: bool = False
    prepares: bool = False
    control: bool = False
    peer: peers.Peer | None = None
    matrix: tuple[str, ...] | None = None  # the points at which to crash it; None is all


def _relayed(process: str, outbox: str, types: Mapping[str, Need]) -> Iterable[Point]:
    """A process that sends these types of message from an outbox, and acknowledges what it is sent."""
    for name, needs in types.items():
        yield from around(f"publish-{name}", process, needs)
    yield from around(f"{process}-ack", process, min(types.values(), key=bool))
    yield from around(f"{outbox}-clear", process, min(types.values(), key=bool))


def _publishing(swap: type[PublishOnce], parts: Parts, dispatch: Dispatch) -> Dispatch:
    return swap(dispatch, parts.bus, parts.points, parts.tasks)


def _both_ends(*names: str) -> tuple[str, ...]:
    return (HALF_DONE, *(point.name for name in names for point in around(name)))


_FOLLOW_UP = {"follow-up": Need.FOLLOW_UP}
_FOLLOW_UP_COMMIT = around("follow-up-commit", "service", Need.FOLLOW_UP)
_FOLLOW_UP_SERVICE = (*_relayed("service", "service", _FOLLOW_UP), *_FOLLOW_UP_COMMIT)
_ONLY_FOLLOW_UPS = (*_FOLLOW_UP_SERVICE, *around("refusal-commit", "service", Need.PARKED_FOLLOW_UP))
_COMMANDS = {"do": Need.NOTHING, "undo": Need.UNDO, "cancel": Need.TIMEOUT, "confirm": Need.CONFIRM}
_EVENTS = {"event": Need.TWO_STORES, "undo-event": Need.UNDO, "outcome": Need.NOTHING, **_FOLLOW_UP}
_ORCHESTRATOR = (
    *orchestrator.POINTS,
    *around("save-parked", needs=Need.PARKING),
    *lease.POINTS,
    *pruning.POINTS,
)
_LOG = (*lease.SCHEMA, *pruning.SCHEMA)

_TWO_PHASE = Protocol(
    "PREPARE TRANSACTION and XA, with a durable decision log and recovery",
    wiring.two_phase,
    (*coordinator.POINTS, *recovery.POINTS, *lease.POINTS, *pruning.POINTS, *_ONLY_FOLLOW_UPS),
    log=(*_LOG, *decision_log.SCHEMA),
    prepares=True,
)
_SAGA = Protocol(
    "an orchestrated saga; commands and replies go by outbox, MQTT and inbox",
    wiring.saga,
    (
        *_ORCHESTRATOR,
        *around("save-do", needs=Need.TWO_STORES),
        *around("save-confirm", needs=Need.CONFIRM),
        *_relayed("coordinator", "log", _COMMANDS),
        *points_in("service", "cancel"),
        *around("expiry-commit", "service", Need.EXPIRY),
        *_relayed("service", "service", {"reply": Need.NOTHING, **_FOLLOW_UP}),
        *_FOLLOW_UP_COMMIT,
    ),
    wiring.command_service,
    log=(*_LOG, *saga_log.SCHEMA),
    messages=True,
    commands=True,
    inbox=True,
)


def _saga_control(about: str, swap: type[PublishOnce], *names: str) -> Protocol:
    dispatch = partial(_publishing, swap)
    return replace(
        _SAGA,
        about=about,
        coordinator=partial(wiring.saga, swap=dispatch),
        service=partial(wiring.command_service, swap_dispatch=dispatch),
        control=True,
        matrix=_both_ends(*names),
    )


PROTOCOLS: Mapping[str, Protocol] = {
    "2pc": _TWO_PHASE,
    "saga": _SAGA,
    "saga-direct": Protocol(
        "the same orchestrator, calling the stores itself",
        wiring.saga_direct,
        (
            *_ORCHESTRATOR,
            *points_in("coordinator", "cancel"),
            *around("expiry-commit", needs=Need.EXPIRY),
            *_FOLLOW_UP_SERVICE,
        ),
        log=(*_LOG, *saga_log.SCHEMA),
        inbox=True,
    ),
    "choreography": Protocol(
        "a saga with no orchestrator; services react to each other's events",
        wiring.gateway,
        (
            *_relayed("coordinator", "gateway", {"request": Need.NOTHING}),
            Point(HALF_DONE, "service", Need.TWO_STORES),
            *points_in("service", "expiry"),
            # An undo first tries to bar its step. Only on Redis does that try get as far as a commit.
            Point("before-cancel-commit", "service", Need.REDIS_UNDO),
            *_relayed("service", "service", _EVENTS),
            *_FOLLOW_UP_COMMIT,
            *pruning.POINTS,
        ),
        wiring.event_service,
        messages=True,
        inbox=True,
    ),
    "dual-write": Protocol(
        "control and cost baseline: commits each store in turn, with no memory",
        wiring.dual_write,
        (*DUAL_WRITE_POINTS, *_ONLY_FOLLOW_UPS),
        control=True,
        matrix=tuple(point.name for point in DUAL_WRITE_POINTS),
    ),
    "2pc-no-log": replace(
        _TWO_PHASE,
        about="control: recovery rolls back whatever it finds",
        coordinator=partial(wiring.two_phase, log=NoLog()),
        control=True,
        matrix=_both_ends("prepare", "commit"),
    ),
    "saga-no-inbox": replace(
        _SAGA,
        about="control: a repeated message is applied again",
        service=partial(wiring.command_service, swap_store=NoInbox),
        control=True,
        matrix=_both_ends("do-commit", "undo-commit"),
    ),
    "saga-no-outbox": _saga_control(
        "control: publishes once after the commit, and nobody resends",
        PublishOnce,
        "publish-undo",
        "publish-reply",
    ),
    "saga-publish-first": _saga_control(
        "control: publishes before the commit, so a crash leaves a ghost event",
        PublishFirst,
        "save-start",
        "do-commit",
    ),
    "sqlalchemy": Protocol(
        "peer: SQLAlchemy's two-phase session, which has no log and no recovery",
        peers.session,
        (*peers.SESSION_POINTS, *_ONLY_FOLLOW_UPS),
        prepares=True,
        peer=peers.SQLALCHEMY,
    ),
    "dbos": Protocol(
        "peer: a DBOS workflow with undo, and an inbox in MySQL",
        peers.workflows,
        peers.WORKFLOW_POINTS,
        log=(),
        inbox=True,
        peer=peers.DBOS,
    ),
}
POINT_NAMES = {name: [point.name for point in protocol.points] for name, protocol in PROTOCOLS.items()}
