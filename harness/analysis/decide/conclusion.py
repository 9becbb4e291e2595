"""The conclusions that a run can come to. Exactly one applies."""

from dataclasses import dataclass, field
from typing import Literal

from harness.analysis.decide.fairness import Unfairness
from harness.analysis.decide.regions import Region
from harness.analysis.figures import Figure
from harness.analysis.repeats import Judgement
from harness.analysis.study import Comparison


@dataclass(frozen=True)
class Win:
    """Why one design is preferred to a rival."""

    rival: str
    by: Literal["violation", "miss", "obstacle", "lead"]  # an obstacle: the rival cannot run there
    regions: tuple[Region, ...] = ()  # where it meets the objectives, and the rival misses or cannot run
    measures: tuple[str, ...] = ()  # for a lead, the objectives on which it is clearly better


@dataclass(frozen=True)
class Doubt:
    """What keeps a conclusion from being drawn."""

    kind: Literal[
        "objective",  # `design` is unclear in `region`: see its standing there
        "noise",  # `design` missed in `region`, but the gap to its rival may be chance
        "not-run",  # `design` was not tried in `region`
        "unfair",
        "stopped",  # the run ended before its trials did
    ]
    design: str | None = None
    region: Region | None = None
    unfairness: Unfairness | None = None
    more_s: float | None = None  # about how much more budget would settle it, if that is known


@dataclass(frozen=True)
class Nearest:
    """The design that came nearest to the objectives, and the one that it missed by most."""

    design: str
    region: Region
    judgement: Judgement | None  # None: it missed by a growing queue alone


@dataclass(frozen=True)
class Contrast:
    """The measure in which two safe designs differ most."""

    comparison: Comparison
    better: Figure
    worse: Figure
    clear: bool  # false if it rests on one repeat


@dataclass(frozen=True)
class Conclusion:
    kind: Literal["choose", "either", "depends", "none", "unclear", "unsafe", "facts"]
    # choose: the one. either: those that will do. depends and unclear: those still in question.
    # unsafe: the violated. none and facts: those that were not violated.
    designs: tuple[str, ...] = ()
    wins: tuple[Win, ...] = ()  # choose: over each rival
    places: dict[str, tuple[Region, ...]] = field(
        default_factory=dict
    )  # depends: where each meets, and a rival not
    nearest: Nearest | None = None  # none
    doubt: Doubt | None = None  # unclear
    contrast: Contrast | None = None  # facts

    @property
    def chosen(self) -> str | None:
        return self.designs[0] if self.kind == "choose" else None
