"""The systems that are broken on purpose. The audit must catch them all."""

from dataclasses import dataclass, replace

from coordinators.controls import dual_write
from coordinators.controls.no_inbox import WithoutInbox
from coordinators.controls.no_intent import without_intent
from coordinators.controls.no_log import without_log
from coordinators.controls.no_outbox import PublishingFirst, WithoutOutbox
from coordinators.points import HALF_DONE, around
from harness.scenario.model import Setting
from harness.systems import two_phase
from harness.systems.direct import Direct
from harness.systems.points import ONLY_FOLLOW_UPS
from harness.systems.sagas import SAGA
from harness.systems.system import System
from harness.systems.two_phase import TWO_PHASE, TwoPhase


@dataclass(frozen=True, kw_only=True)
class _NoIntent(TwoPhase):
    def obstacle(self, setting: Setting) -> str | None:
        if not any(step.api for kind in setting.workload.kinds for step in kind.transaction.steps):
            return "with no step on an API store before the commit, it is the same as 2pc"
        return super().obstacle(setting)


def _broken(system: System, about: str, *writes: str, half_done: bool = True) -> System:
    """It is crashed on both sides of the writes that its flaw concerns, and if `half_done` at that point."""
    beside = tuple(point.name for name in writes for point in around(name))
    crash_at = (HALF_DONE, *beside) if half_done else beside
    return replace(system, about=f"{about} A control.", control=True, recovers=False, crash_at=crash_at)


DUAL_WRITE = Direct(
    about="Commits each store in turn and remembers nothing. A control, and the cost baseline.",
    coordinator=dual_write.dual_write,
    points=(*dual_write.POINTS, *ONLY_FOLLOW_UPS),
    control=True,
    recovers=False,
    crash_at=tuple(point.name for point in dual_write.POINTS),
)
NO_LOG = _broken(
    replace(TWO_PHASE, coordinator=without_log, points=two_phase.POINTS),
    "Two-phase commit whose recovery rolls back whatever it finds.",
    *("prepare", "commit"),
)
NO_INTENT = _broken(
    _NoIntent(about="", coordinator=without_intent, points=two_phase.POINTS, log=TWO_PHASE.log),
    "Two-phase commit that calls an API store before it has written anything to its log.",
    *("call", "log-commit"),
)
NO_INBOX = _broken(
    replace(SAGA, process=WithoutInbox),
    "A saga that applies a repeated message again.",
    *("do-commit", "undo-commit"),
    half_done=False,  # there a restarted coordinator repeats its command only if the reply is slower
)
NO_OUTBOX = _broken(
    replace(SAGA, process=WithoutOutbox),
    "A saga that publishes once after the commit, and never resends.",
    *("publish-undo", "publish-reply"),
)
PUBLISH_FIRST = _broken(
    replace(SAGA, process=PublishingFirst),
    "A saga that publishes before the commit.",
    *("save-start", "do-commit"),
)
