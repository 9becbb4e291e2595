"""One thing that a comparison of two runs has to say."""

import math
from dataclasses import dataclass
from typing import Literal

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.comparing.changes import Change
from harness.analysis.comparing.matching import Subject
from harness.analysis.decide.unfinished import StoppedEarly

Side = Literal["BASE", "NEW"]
Kind = Literal[
    "violation",  # one that the base did not have
    "worse",  # clearly, and by more than the tolerance
    "unclear",  # it cannot be told
    "tolerated",  # clearly worse, but seemingly within the tolerance
    "noisy",  # a tail that rose no more than a stall of the machine explains
    "better",
    "note",
]


@dataclass(frozen=True, eq=False)
class FigureMoved:
    subject: Subject
    change: Change
    bounds: tuple[float, float]  # of its shift
    crowded: Side | None  # the run whose CPU other programs took


@dataclass(frozen=True, eq=False)
class LimitMoved:
    before: Subject
    after: Subject
    crowded: Side | None = None


@dataclass(frozen=True)
class Audited:
    """What one trial's verdict says of the change."""

    what: Literal["violated", "still-violated", "mended", "inconclusive", "not-applicable"]
    subject: Subject
    trial: AnalysedTrial
    side: Side = "NEW"


@dataclass(frozen=True)
class Unfinished:
    side: Side
    stopped: StoppedEarly


@dataclass(frozen=True)
class Remark:
    what: Literal[
        "lacking",  # NEW lacks these subjects
        "added",
        "none-in-both",
        "same-run",
        "other-objectives",  # of two searches
        "not-monotonic",
        "newly-missed",
        "crowded",
        "uncounted",
        "audits-only",
    ]
    subjects: tuple[Subject, ...] = ()
    sides: tuple[Side, ...] = ()
    objectives: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    kind: Kind
    about: FigureMoved | LimitMoved | Audited | Unfinished | Remark
    size: float = math.inf  # among those of its kind, the largest comes first
