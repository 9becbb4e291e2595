"""The commits that a kind of operation makes, and the points on their two sides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from harness.analysis.crashes.masks import Masks
from harness.runfolder.crashes import Commit, Episode, Lesson, Side, Signature

SIDES: tuple[Side, ...] = ("before", "after")
_Nth = tuple[Signature, int]


@dataclass(frozen=True)
class UsualCommit:
    """One that every fault-free run makes."""

    number: int  # among the commits, or among the calls, from 1
    name: str  # as "commit:ledger:2"
    example: Commit
    nth: int  # among the operation's commits with its signature, from 1
    processes: frozenset[str | None]  # that have made it
    follows: int | None  # if its signature is also a poll's: the fewest commits that come before it

    @property
    def label(self) -> str:
        """Returns "commit 2" or "call 1"."""
        return f"{self.example.noun} {self.number}"

    @property
    def can_be_crashed(self) -> bool:
        return None not in self.processes


@dataclass(frozen=True)
class CrashPoint:
    side: Side
    commit: UsualCommit

    @property
    def name(self) -> str:
        return f"{self.side}-{self.commit.name}"

    def is_next(self, process: str, signature: Signature, made: Sequence[Commit]) -> bool:
        """Whether a request that is about to be sent is this point's. `made` are the operation's so far."""
        commit = self.commit
        return (
            self.side == "before"
            and signature == commit.example.signature
            and (commit.follows is None or (process in commit.processes and len(made) >= commit.follows))
            and self._count(made) == commit.nth - 1
        )

    def is_last(self, latest: Commit, made: Sequence[Commit]) -> bool:
        """Whether the commit that has just been answered is this point's."""
        return (
            self.side == "after"
            and latest.signature == self.commit.example.signature
            and self._count(made) == self.commit.nth
        )

    def _count(self, made: Sequence[Commit]) -> int:
        return sum(each.signature == self.commit.example.signature for each in made)


def own_commits(episode: Episode, masks: Masks) -> list[Commit]:
    """Without the background's, and without those that can be neither crashed nor compared."""
    return [
        commit
        for commit in episode.commits
        if not masks.is_background(commit, episode) and (commit.process or masks.shows(commit, episode))
    ]


def usual_commits(lesson: Lesson, masks: Masks) -> tuple[list[UsualCommit], list[Commit]]:
    """Those that every run makes, in their usual order; and those that only some make, and that matter."""
    runs = [_numbered(own_commits(run, masks)) for run in lesson.runs]
    places = {key: [list(run).index(key) for run in runs] for key in runs[0] if all(key in r for r in runs)}
    # A poll looks the same whether or not it will find work, so it is told by what has come before it.
    polls = {commit.signature for commit in lesson.idle} | {s for run in lesson.runs for s in run.in_vain}
    usual, counts = list[UsualCommit](), Counter[tuple[str, str]]()
    for key in sorted(places, key=lambda key: median(places[key])):
        signature, nth = key
        counts[signature.verb, signature.store] += 1
        count = counts[signature.verb, signature.store]
        name = f"{signature.verb}:{signature.store}" + (f":{count}" if count > 1 else "")
        processes = frozenset(run[key].process for run in runs)
        follows = min(places[key]) if signature in polls else None
        number = 1 + sum(each.example.noun == runs[0][key].noun for each in usual)
        usual.append(UsualCommit(number, name, runs[0][key], nth, processes, follows))
    occasional = [
        commit
        for run, episode in zip(runs, lesson.runs, strict=True)
        for key, commit in run.items()
        if key not in places and masks.shows(commit, episode)
    ]
    return usual, occasional


def _numbered(commits: Sequence[Commit]) -> dict[_Nth, Commit]:
    counts, numbered = Counter[Signature](), {}
    for commit in commits:
        counts[commit.signature] += 1
        numbered[commit.signature, counts[commit.signature]] = commit
    return numbered
