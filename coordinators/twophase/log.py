"""The decision log: the only place that knows a transaction's outcome.

An outcome is written once and never changed. Two unique keys do all the deciding:

- `attempt`: the coordinator's commit and recovery's abort race for it, and the loser adopts the winner.
- `op_id`: only an operation's final outcome has one, so of two attempts at most one commits.

An attempt with no row has not committed. Aborts are written only where one must bar a commit,
or free a branch that its coordinator may not be able to reach.

A row may also be an intent (see intents.py), which holds both keys until an answer takes its place.
The reason of a commit has its steps' columns, if confirms are to follow it (see calling.py).
"""

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

from coordinators.marks import Mark
from coordinators.model import Outcome, Reply
from coordinators.points import Points, Subject
from coordinators.stores.database import Database
from coordinators.stores.group import GroupCommit
from coordinators.stores.inbox import Stale

COMMITTED = Reply(Outcome.COMMITTED)
UNANSWERED = Reply(Outcome.UNKNOWN, "an intent stands")
INTENT = "intent"  # in place of a row's outcome; its reason is then the request
INTENTS = f"indoubt_decision WHERE outcome = '{INTENT}'"
SCHEMA = (
    """CREATE TABLE indoubt_decision (
        attempt text COLLATE "C" PRIMARY KEY, op_id text COLLATE "C" UNIQUE,
        outcome text NOT NULL, reason text NOT NULL, born_ms bigint NOT NULL)""",
    "CREATE INDEX ON indoubt_decision (born_ms)",
    """CREATE FUNCTION indoubt_decide(
        _attempt text, _op_id text, _outcome text, _reason text, _born_ms bigint)
    RETURNS indoubt_decision LANGUAGE plpgsql SET enable_seqscan = off AS $$
    DECLARE stored indoubt_decision;
    BEGIN
        INSERT INTO indoubt_decision
        SELECT _attempt, _op_id, _outcome, _reason, _born_ms
        FROM (SELECT closed_ms FROM indoubt_watermark FOR SHARE) AS watermark WHERE _born_ms >= closed_ms
        ON CONFLICT DO NOTHING RETURNING * INTO stored;
        IF NOT FOUND THEN
            SELECT * INTO stored FROM indoubt_decision WHERE attempt = _attempt OR op_id = _op_id
            ORDER BY op_id NULLS LAST LIMIT 1;
        END IF;
        RETURN stored;
    END $$""",
    f"CREATE INDEX ON indoubt_decision (born_ms) WHERE outcome = '{INTENT}'",
    f"""CREATE FUNCTION indoubt_answer(
        _attempt text, _op_id text, _outcome text, _reason text, _born_ms bigint)
    RETURNS indoubt_decision LANGUAGE plpgsql SET enable_seqscan = off AS $$
    DECLARE stored indoubt_decision;
    BEGIN
        UPDATE indoubt_decision SET outcome = _outcome, reason = _reason
        WHERE attempt = _attempt AND outcome = '{INTENT}' RETURNING * INTO stored;
        IF NOT FOUND THEN
            stored := indoubt_decide(_attempt, _op_id, _outcome, _reason, _born_ms);
        END IF;
        RETURN stored;
    END $$""",
    "CREATE TABLE indoubt_mixed (op_id text, attempt text, store text, PRIMARY KEY (attempt, store))",
    """CREATE FUNCTION indoubt_mix(_attempt text, _op_id text, _store text, _born_ms bigint, OUT kept bool)
    LANGUAGE plpgsql AS $$
    BEGIN
        _op_id := coalesce(_op_id, (SELECT op_id FROM indoubt_decision WHERE attempt = _attempt));
        INSERT INTO indoubt_mixed SELECT _op_id, _attempt, _store
        FROM indoubt_watermark WHERE _born_ms >= pruned_ms ON CONFLICT DO NOTHING;
        kept := EXISTS (SELECT FROM indoubt_mixed WHERE attempt = _attempt AND store = _store);
    END $$""",
)


class Attempt(NamedTuple):
    """One try at an operation. Its id is never used again, whatever restarts."""

    owner: str
    born_ms: int  # its operation's creation
    serial: int

    @property
    def id(self) -> str:
        return f"{self.owner}-{self.born_ms:x}-{self.serial:x}"

    @classmethod
    def parse(cls, id: str) -> "Attempt":
        owner, born, serial = id.split("-")
        return cls(owner, int(born, 16), int(serial, 16))


class Decision(NamedTuple):
    attempt: str
    reply: Reply
    final: bool  # false: recovery aborted this attempt, and the operation may be tried again

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Decision":
        """From the answer of one of the log's functions."""
        attempt, op_id, outcome, reason, _ = row
        if attempt is None:
            raise Stale
        reply = UNANSWERED if outcome == INTENT else Reply(Outcome(outcome), reason)
        return cls(attempt, reply, final=op_id is not None)

    @property
    def open(self) -> bool:
        """Whether it is an intent, so that only the provider's answer can decide."""
        return self.reply is UNANSWERED

    def commits(self, attempt: str) -> bool:
        return self.attempt == attempt and self.reply.outcome is Outcome.COMMITTED


class Log(Protocol):
    mark: Mark  # what the answer to `decide` means to the measures

    async def decide(self, attempt: Attempt, op_id: str | None, reply: Reply) -> Decision:
        """Propose `reply` and return what stands. Raises Stale if nothing stands and nothing ever can."""

    async def read(self, attempts: Collection[Attempt]) -> dict[Attempt, bool]:
        """Whether each attempt that has an outcome committed. One without may still go either way."""

    async def record_mixed(self, branch: Subject) -> bool:
        """Keep for a person that the branch ended against its decision. False if it is too old to tell."""


async def write_at(
    points: Points, name: str, subject: Subject, mark: Mark, write: Callable[[], Awaitable[Decision]]
) -> Decision:
    """A write to the log, between the points before-NAME and after-NAME."""
    await points.pass_by(f"before-{name}", subject)
    began_s = time.monotonic()
    decision = await write()
    said = UNANSWERED.reason if decision.open else f"the log says {decision.reply.outcome}"
    await points.reach(f"after-{name}", subject, mark, said, time.monotonic() - began_s)
    return decision


class DecisionLog:
    mark = Mark.LOGGED

    def __init__(self, database: Database, group: GroupCommit) -> None:
        self._database = database
        self._group = group

    async def decide(self, attempt: Attempt, op_id: str | None, reply: Reply) -> Decision:
        row = await self._group.write(
            op_id or "", "indoubt_decide", attempt.id, op_id, reply.outcome, reply.reason, attempt.born_ms
        )
        return Decision.of(row)

    async def read(self, attempts: Collection[Attempt]) -> dict[Attempt, bool]:
        by_id = {attempt.id: attempt for attempt in attempts}
        async with self._database.session(chore=True) as connection:
            (result,) = await connection.call(
                f"SELECT attempt, outcome FROM indoubt_decision WHERE attempt IN {connection.values(*by_id)}"
            )
            if result.rows:
                await self._database.standby.catch_up(connection)
        return {
            by_id[str(id)]: outcome == Outcome.COMMITTED for id, outcome in result.rows if outcome != INTENT
        }

    async def record_mixed(self, branch: Subject) -> bool:
        row = branch.attempt, branch.op_id or None, branch.store, Attempt.parse(branch.attempt).born_ms
        (kept,) = await self._group.write("", "indoubt_mix", *row)
        return bool(kept)
