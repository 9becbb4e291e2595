"""What a trial saves when a user's service is crashed: all that its audit needs, and no conclusion."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

from harness.runfolder.rows import Change, TableKeys, Verb

END_FILE = "end.json"  # in a trial's folder: a SavedEnd

Side = Literal["before", "after"]
Queued = dict[str, dict[str, int]]  # messages that no consumer has acknowledged, by store and queue
Told = Literal["yes", "no", "unknown"]
# Of a call. The last two have no effect, since their key is known: with the same parameters, or with others.
Reception = Literal["carried-out", "replayed", "key-reused"]


class Signature(NamedTuple):
    """What makes a commit recognisable in another operation, before the server has seen it."""

    store: str
    verb: Verb
    names: str  # in its statements; of a call, its route


class Commit(BaseModel):
    """A commit, a prepare, a rollback, or a call to a stand-in."""

    t_s: float  # from the operation's request
    signature: Signature
    process: str | None  # None if no request on the wire carried it alone, so that it cannot be crashed
    statements: list[str] = []
    changes: list[Change] = []  # as the server's log has them
    reception: Reception | None = None  # of a call

    @property
    def store(self) -> str:
        return self.signature.store

    @property
    def verb(self) -> Verb:
        return self.signature.verb

    @property
    def takes_effect(self) -> bool:
        return self.verb in ("commit", "call")

    @property
    def noun(self) -> str:
        """Calls are numbered apart from the rest, all of which a report calls commits."""
        return "call" if self.verb == "call" else "commit"


class Answer(BaseModel):
    told: Told
    status: int | None = None  # of HTTP, or of a command; None if no answer came
    text: str = ""  # the start of its body, or why none came
    outcome: str = ""  # that POST /operations gave


class Episode(BaseModel):
    """One operation, as it was watched from its request until it had settled or time ran out."""

    clock_s: float  # of its request, in Unix time
    unique: dict[str, str] = {}  # by name, the values that no other operation has
    params: dict[str, str] = {}
    given: list[Commit] = []  # those of the requests that came first
    commits: list[Commit] = []  # its own and the background's
    in_vain: list[Signature] = []  # of transactions that changed nothing
    gets: list[Signature] = []  # the calls to a stand-in that are no rows
    queued: Queued = {}  # beyond those that were there before its request
    answers: list[Answer] = []  # two if it was sent again
    answered_s: float = 0.0  # when the last came, or the client gave up
    restarted_s: float = 0.0  # when the killed process was back
    watched_s: float = 0.0
    prepared: list[str] = []  # the store of each branch that was still prepared


class SavedEnd(BaseModel):
    """A file that `accept` can name."""

    operation: str
    point: str
    episode: Episode


class Lesson(BaseModel):
    """What one kind of operation does when nothing goes wrong."""

    operation: str
    kind: str  # the operation's name, with what sets this kind of it apart
    runs: list[Episode]
    idle: list[Commit]  # while the service restarted, and then had nothing to do
    idle_queued: Queued = {}  # in that time
    keys: dict[str, dict[str, TableKeys]]  # by store and table
    ignore: list[str] = []
    accepted: list[SavedEnd] = []
    refusals: list[Episode] = []  # fault-free runs in which the same operation was refused
    unlearned: list[Commit] = []  # that other operations of this name made, and that no lesson has
    resend: bool = False
    quiet_s: float

    @property
    def called(self) -> set[str]:
        """The stand-ins that its operation calls."""
        return {commit.store for run in self.runs for commit in run.commits if commit.verb == "call"}


class Crash(BaseModel):
    """One kill, and what came of it."""

    lesson: Lesson
    point: str
    struck: str | None = None  # the process that was killed, if the point was reached
    episode: Episode | None = None
