"""What a kind of operation must come to after a crash, and the verdict on what it came to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from harness.analysis.crashes.calls import RouteEnd, excuse, route_ends, stale_keys
from harness.analysis.crashes.differences import Difference
from harness.analysis.crashes.pattern import Pattern, Rows
from harness.analysis.crashes.points import SIDES, CrashPoint, own_commits, usual_commits
from harness.analysis.crashes.queues import is_of_messages
from harness.runfolder.crashes import Commit, Crash, Episode, Lesson

# "like-whole" differs from a whole operation only in details of the rows that it made.
# "called-again" differs only in repeated calls, which may be harmless.
# "still-queued" is whole, but for a message that waits. Its consumer may or may not do harm.
State = Literal[
    "whole",
    "none",
    "accepted",
    "like-whole",
    "called-again",
    "still-queued",
    "half-done",
    "repeated",
    "lost",
    "denied",
    "stuck",
]
DoubtKind = Literal[
    "unsteady", "off-the-wire", "unlearned", "stale-key", "unreached", "unsettled", "nothing-compared"
]
UNSURE: tuple[State, ...] = ("like-whole", "called-again", "still-queued")
RIGHT: tuple[State, ...] = ("whole", "none", "accepted")


@dataclass(frozen=True)
class End:
    """`lost` is none, where one was promised. `denied` is whole, though the client was told no."""

    state: State
    differences: Sequence[Difference]  # from a whole operation; none if the end is right
    since_s: float  # when the last change that is compared was made
    unfinished: bool  # it has made some of its kind's commits, and not all

    @property
    def right(self) -> bool:
        return self.state in RIGHT


@dataclass(frozen=True)
class Doubt:
    """Why a trial cannot show that the service is consistent."""

    kind: DoubtKind
    store: str = ""
    tables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """The audit of one crash."""

    verdict: Literal["consistent", "violated", "inconclusive"]
    end: End | None  # None if nothing was killed
    doubts: Sequence[Doubt]


class Norm:
    """What has been learned of one kind of operation."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self.pattern = Pattern(lesson)
        self.commits, self._occasional = usual_commits(lesson, self.pattern.masks)
        self.points = [CrashPoint(side, commit) for commit in self.commits for side in SIDES]
        self._accepted = [self.pattern.like(end.episode) for end in lesson.accepted]
        self._nothing = [{}, *map(self.pattern.like, lesson.refusals)]
        self._usually_yes = all(run.answers[0].told == "yes" for run in lesson.runs)

    @property
    def doubts(self) -> list[Doubt]:
        """Those that hold for every point."""
        unsteady = [*self.pattern.unsteady, *_places(self._occasional)]
        unseen = _places(commit.example for commit in self.commits if not commit.can_be_crashed)
        doubts = [*_by_store("unsteady", unsteady), *_by_store("off-the-wire", unseen)]
        doubts += _by_store("unlearned", _places(self.lesson.unlearned))
        stale = (place for run in self.lesson.runs for place in stale_keys(run))
        doubts += _by_store(
            "stale-key", [place for place in stale if not self.pattern.masks.ignores(place[1])]
        )
        if self._usually_yes and not self.pattern.whole and not doubts:
            return [Doubt("nothing-compared")]
        return doubts

    @property
    def longest_pause_s(self) -> float:
        """Before a commit of a fault-free run."""
        times = ([0.0, *(commit.t_s for commit in self.own_commits(run))] for run in self.lesson.runs)
        return max((after - before for run in times for before, after in pairwise(run)), default=0.0)

    def own_commits(self, episode: Episode) -> list[Commit]:
        return own_commits(episode, self.pattern.masks)

    def strange_commits(self, episode: Episode) -> list[Commit]:
        """Those that matter, and are like none in a fault-free run: a recovery's, or a slow timer's."""
        known = {commit.signature for run in self.lesson.runs for commit in run.commits}
        commits = (commit for commit in self.own_commits(episode) if commit.signature not in known)
        return [commit for commit in commits if self.pattern.masks.shows(commit, episode)]

    def end(self, episode: Episode) -> End:
        pattern, commits = self.pattern, self.own_commits(episode)
        rows = pattern.rows_of(episode)
        differences = pattern.differences(pattern.whole, rows)
        known = {commit.example.signature for commit in self.commits}
        made = _count(c for c in commits if c.signature in known or pattern.masks.shows(c, episode))
        usual = _count(commit.example for commit in self.commits)
        unfinished = 0 < made < usual
        state: State = "half-done"
        if episode.prepared:
            state = "stuck"
        elif not differences:
            state = "denied" if self._denied(episode) else "whole"
        elif any(not pattern.differences(accepted, rows) for accepted in self._accepted):
            state = "accepted"
        elif any(not pattern.differences(nothing, rows) for nothing in self._nothing):
            state = "lost" if self._promised(episode) else "none"
        elif all(difference.kind == "detail" for difference in differences):
            state = "half-done" if unfinished and pattern.stops_short(differences, episode) else "like-whole"
        elif all(excuse(difference, episode) for difference in differences):
            state = "called-again"
        elif all(each.kind == "extra" and is_of_messages(each) for each in differences):
            state = "still-queued"
        elif self._repeats(commits) and all(difference.kind != "missing" for difference in differences):
            state = "repeated"
        since_s = max((commit.t_s for commit in commits if pattern.masks.shows(commit, episode)), default=0.0)
        return End(state, [] if state in RIGHT else differences, since_s, unfinished)

    def route_ends(self, episode: Episode) -> list[RouteEnd]:
        """Of the routes that are compared."""
        ends = route_ends(self.own_commits(episode), [commit.example for commit in self.commits])
        left_out = self.pattern.unsteady
        return [
            each
            for each in ends
            if not self.pattern.masks.ignores(each.route) and (each.store, each.route) not in left_out
        ]

    def tables_changed(self, episode: Episode) -> list[str]:
        """Those of its databases, and not the routes."""
        return self._tables(self.pattern.rows_of(episode), episode)

    def tables_left_alone(self, episode: Episode) -> list[str]:
        """Those that a whole operation changes, and this one did not."""
        changed = self.tables_changed(episode)
        return [table for table in self._tables(self.pattern.whole, episode) if table not in changed]

    def _tables(self, rows: Rows, episode: Episode) -> list[str]:
        stand_ins = self.lesson.called | {commit.store for commit in episode.commits if commit.verb == "call"}
        return list(dict.fromkeys(table for store, table, _ in rows if store not in stand_ins))

    def _repeats(self, commits: Iterable[Commit]) -> bool:
        """Whether every usual commit was made, and some more often than usual."""
        usual = Counter(commit.example.signature for commit in self.commits)
        return usual < Counter(commit.signature for commit in commits if commit.signature in usual)

    def _promised(self, episode: Episode) -> bool:
        return self.lesson.resend or any(answer.told == "yes" for answer in episode.answers)

    def _denied(self, episode: Episode) -> bool:
        """A no to a request that was sent again may only mean that the first has been carried out."""
        return self._usually_yes and [answer.told for answer in episode.answers] == ["no"]


def audit(crash: Crash, norm: Norm) -> Finding:
    doubts, episode = norm.doubts, crash.episode
    if not episode or not crash.struck:
        point = next((point for point in norm.points if point.name == crash.point), None)
        if point and point.commit.can_be_crashed:
            doubts += _by_store("unreached", _places([point.commit.example])) or [Doubt("unreached")]
        return Finding("inconclusive", None, doubts or [Doubt("unreached")])
    end = norm.end(episode)
    if not end.right and end.state not in UNSURE:
        return Finding("violated", end, doubts)
    if episode.watched_s - max(end.since_s, episode.restarted_s) < norm.lesson.quiet_s:
        doubts.append(Doubt("unsettled"))
    return Finding("consistent" if end.right and not doubts else "inconclusive", end, doubts)


def _count(commits: Iterable[Commit]) -> int:
    return sum(commit.takes_effect for commit in commits)


def _places(commits: Iterable[Commit]) -> list[tuple[str, str]]:
    return [(commit.store, change.table) for commit in commits for change in commit.changes]


def _by_store(kind: DoubtKind, places: Sequence[tuple[str, str]]) -> list[Doubt]:
    return [
        Doubt(kind, store, tuple(sorted({table for owner, table in places if owner == store})))
        for store in sorted({store for store, _ in places})
    ]
