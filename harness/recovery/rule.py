"""How a prepared branch ends once its coordinator is gone. Missing evidence is not evidence.

A commit needs a record of one: the log's row, the coordinator's event, or a witness in another store.
A rollback needs something that bars a commit: the log, or the witnesses of every store. Any other
branch stays prepared. Where an API store may have been called, only its answer will do.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from coordinators.model import Outcome
from harness.runfolder.trail import Trail


class Action(StrEnum):
    COMMIT = "commit"
    ROLL_BACK = "roll back"
    ASK_LOG = "log an abort, then roll back"
    ASK_PROVIDER = "ask the provider again, then do as it says"
    LEAVE = "none is known"
    DROP = "none is known, but --drop removes it"


class Providers(Enum):
    """The databases of a trial's API stores."""

    READABLE = auto()  # or it has none
    AWAY = auto()  # one is on a server of the user's, and may come back
    GONE = auto()  # one ended with the run


class Ruling(NamedTuple):
    evidence: str
    action: Action


@dataclass(frozen=True)
class Facts:
    prepared: Mapping[str, Set[str]]  # by attempt, the stores that list it
    trail: Trail
    logged: Mapping[str, Outcome] | None  # by attempt, unknown for an intent; None if no log can be believed
    log_lost: bool  # it was on a server of the user's, so it may yet come back with a commit
    owed: Mapping[str, Set[str]]  # by operation that has committed in some stores, the other stores
    all_seen: bool  # whether `owed` comes from every store that outlived the run
    providers: Providers = Providers.READABLE
    confirms: bool = True  # whether a call may have a confirm


def rule(facts: Facts, attempt: str) -> Ruling:
    trail, logged = facts.trail, (facts.logged or {}).get(attempt)
    log = "no log" if facts.logged is None else "none"
    if logged is Outcome.COMMITTED:
        return Ruling("commit", Action.COMMIT)
    if attempt in trail.commits_sent:
        return Ruling(f"{log}; a commit was sent", Action.COMMIT)
    if logged is Outcome.UNKNOWN:
        if facts.providers is Providers.READABLE:
            return Ruling("an intent", Action.ASK_PROVIDER)
        if facts.providers is Providers.AWAY:
            return Ruling("an intent, and the provider's record cannot be read", Action.LEAVE)
        return _by_answer(facts, attempt, "an intent")
    if logged:
        return Ruling("abort", Action.ROLL_BACK)
    if attempt in trail.rollbacks_sent:
        return Ruling(f"{log}; a rollback was sent", Action.ROLL_BACK)
    for op_id in facts.owed:
        if attempt in (suspects := _may_have_committed(facts, op_id)):
            if suspects == {attempt} and attempt in trail.op_ids:
                return Ruling(f"{log}; {op_id} has committed in another store", Action.COMMIT)
            return Ruling(f"{log}; it may belong to {op_id}, which is half committed", Action.LEAVE)
    if facts.logged is not None:
        return Ruling(log, Action.ASK_LOG)
    if facts.log_lost:
        return Ruling("the log cannot be read", Action.LEAVE)
    if attempt not in trail.op_ids:
        return Ruling("no log, and the events have no record of it", Action.LEAVE)
    if not facts.all_seen:
        return Ruling("no log, and a store that was not read may have committed it", Action.LEAVE)
    if facts.providers is Providers.GONE:
        return _by_answer(facts, attempt, "no log")
    return Ruling("no log; no commit was sent, and no store shows one", Action.ROLL_BACK)


def _by_answer(facts: Facts, attempt: str, log: str) -> Ruling:
    """The provider can no longer be asked, but the coordinator may have heard it."""
    trail = facts.trail
    if attempt not in trail.answers:
        return Ruling(f"{log}; a call may have taken effect, and the provider's record is gone", Action.DROP)
    if not trail.answers[attempt]:
        return Ruling(f"{log}; the provider refused", Action.ROLL_BACK)
    if facts.confirms and attempt not in trail.confirmed:
        return Ruling(f"{log}; the provider took the call, and no confirm is on record", Action.DROP)
    return Ruling(f"{log}; the provider took the call", Action.COMMIT)


def _may_have_committed(facts: Facts, op_id: str) -> set[str]:
    """The prepared attempts that could be the one that half committed this operation."""
    trail = facts.trail
    if any(trail.op_ids.get(attempt) == op_id for attempt in trail.commits_sent):
        return set()
    return {
        attempt
        for attempt, stores in facts.prepared.items()
        if stores <= facts.owed[op_id] and trail.op_ids.get(attempt, op_id) == op_id
    }
