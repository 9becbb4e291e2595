"""One attempt's steps in one open SQL transaction, however that is to end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from coordinators.marks import BATCHED, Mark
from coordinators.model import Action, Failed, Invalid, Isolation, Params, Refused, Step
from coordinators.points import Subject
from coordinators.retry import is_timed, within
from coordinators.stores import outbox
from coordinators.stores.action import Unsent, naming, run_action
from coordinators.stores.connection import Connection
from coordinators.stores.database import Database
from coordinators.stores.message import Dispatch, Message


class OpenSteps(ABC):
    between: ClassVar[tuple[str, ...]]  # the points between its last statement and its end

    def __init__(
        self, database: Database, connection: Connection, subject: Subject, abandon: Sequence[str]
    ) -> None:
        self.subject = subject
        self.steps: list[Step] = []
        self.unsent: Unsent | None = None
        self.failed_in_step = False  # closing stopped at the unsent statements, so nothing is durable
        self._database = database
        self._connection = connection
        self._points = database.points
        self._abandon = abandon
        self._enclosed: Sequence[str] = ()

    @abstractmethod
    def _opening(self, isolation: Isolation) -> Sequence[str]:
        """The statements that begin the transaction."""

    async def run(
        self,
        step: Step,
        verb: str,
        action: Action,
        params: Params,
        expires_ms: int | None = None,
        *,
        last: bool = False,
    ) -> Params:
        """If it is the `last`, some of it may be left `unsent` until the transaction is closed."""
        subject = self.subject._replace(step=step.index, verb=verb)
        opening = self._connection.dialect.regain if self.steps else self._opening(step.isolation)
        self.steps.append(step)
        self._connection.abandon = self._abandon
        await self._points.reach("before-step", subject, Mark.STARTED)
        last = last and self._database.tuning.batch_commits and not is_timed(step, expires_ms)
        last = last and not self._points.armed("after-step", *self.between)
        with naming(step, subject, self._points):
            async with within(step, expires_ms):
                _, returned, self.unsent = await run_action(
                    self._connection, opening, action, params, subject, keep_last=last
                )
        if not self.unsent:
            await self._points.pass_by("after-step", subject)
        return returned

    async def enclose(self, messages: Sequence[Message], dispatch: Dispatch) -> None:
        """Add messages to the outbox: they exist only if the transaction commits."""
        self._enclosed = outbox.insert(self._connection, await dispatch.stage(messages))

    async def _close(self, point: str, mark: Mark, statements: Sequence[str]) -> None:
        # One that only carries messages has not begun yet.
        before = (
            self._connection.dialect.after_steps if self.steps else self._opening(Isolation.READ_COMMITTED)
        )
        closing = (*before, *self._enclosed, *statements)
        if not self.unsent:
            await self._points.reach(point, self.subject, mark)
            await self._connection.write(*closing, op_ids=(self.subject.op_id,))
            return
        await self._points.reach(point, self.unsent.subject, mark, value=BATCHED)
        try:
            await self.unsent.send_with(closing, self._connection, self._points)
        except (Refused, Failed, Invalid):
            self.failed_in_step = self._connection.stopped_within(len(self.unsent.statements))
            if not self.failed_in_step:
                raise
            with naming(self.steps[-1], self.unsent.subject, self._points):
                raise
