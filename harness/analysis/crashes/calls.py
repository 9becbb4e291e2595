"""What a crash did to an operation's calls to other companies' APIs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.analysis.crashes.differences import Difference
from harness.analysis.crashes.masks import Place
from harness.runfolder.crashes import Commit, Episode
from harness.runfolder.rows import KEY

# Why a call that took effect too often may still be right. A stand-in cannot show either.
Excuse = Literal["idempotent-method", "looked-up"]

_IDEMPOTENT = ("PUT", "DELETE")  # by HTTP's own rules


@dataclass(frozen=True)
class RouteEnd:
    """The calls of one operation to one route."""

    store: str
    route: str
    made: int  # that took effect
    usual: int  # in a fault-free run
    keyless: bool  # one of them had no Idempotency-Key
    key_reused: bool  # one was refused, since its key had come with other parameters
    replayed: bool


def route_ends(commits: Sequence[Commit], usual: Sequence[Commit]) -> list[RouteEnd]:
    """`usual` are those of a fault-free run."""
    made, asked = _effects(commits), _effects(usual)
    found = []
    for place in dict.fromkeys(_place(call) for call in _calls([*usual, *commits])):
        calls = [call for call in _calls(commits) if _place(call) == place]
        keys = [(change.new or {}).get(KEY) for call in calls for change in call.changes]
        receptions = {call.reception for call in calls}
        found.append(
            RouteEnd(
                *place,
                made[place],
                asked[place],
                None in keys,
                "key-reused" in receptions,
                "replayed" in receptions,
            )
        )
    return found


def excuse(difference: Difference, episode: Episode) -> Excuse | None:
    """Returns why these rows, if they are repeated calls, might have done no harm at the real provider."""
    place = difference.store, difference.table
    if difference.kind != "extra" or _effects(episode.commits)[place] <= len(difference.rows):
        return None
    method, _, path = difference.table.partition(" ")
    if method in _IDEMPOTENT and _repeats_its_path(place, episode, len(difference.rows)):
        return "idempotent-method"
    asked = (get.names.partition(" ")[2] for get in episode.gets if get.store == difference.store)
    return "looked-up" if any(f"{each}/".startswith(f"{path}/") for each in asked) else None


def stale_keys(run: Episode) -> list[Place]:
    """Returns the routes where a fault-free run had no effect, since an earlier operation used its key."""
    effects = _effects([*run.given, *run.commits])
    return [place for call in _calls(run.commits) if not effects[place := _place(call)]]


def _repeats_its_path(place: Place, episode: Episode, times: int) -> bool:
    rows = [
        change.new or {}
        for call in _calls(episode.commits)
        if _place(call) == place
        for change in call.changes
    ]
    paths = {frozenset(cell for cell in row.items() if cell[0].startswith(("path", "query"))) for row in rows}
    return len(rows) - len(paths) >= times


def _calls(commits: Iterable[Commit]) -> list[Commit]:
    return [commit for commit in commits if commit.verb == "call"]


def _place(call: Commit) -> Place:
    return call.store, call.signature.names


def _effects(commits: Iterable[Commit]) -> Counter[Place]:
    return Counter(_place(call) for call in _calls(commits) if call.changes)
