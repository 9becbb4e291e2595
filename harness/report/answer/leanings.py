"""With no objectives there is no winner, but a wide gap still says whom each concern favours."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.judging import fairness
from harness.analysis.judging.comparison import flattered
from harness.analysis.judging.study import METRICS, Group, Setting, Study
from harness.analysis.measures.figures import SATURATED
from harness.analysis.statistics import fixed as statistics

# A gap is wide if every repeat of one is this many times worse than every repeat of the other.
_TIMES_SLOWER = 5
_TIMES_OFTENER = 3
_LEAST_GAP_MS = 100
_LEAST_GAP_SHARE = 0.05
_CHANCE = 0.001

# A measure, to the concern that it serves and to a clause on two figures, the worse first.
_CONCERNS = {
    "bystander_p99": (
        "other work on the same rows must not wait",
        "the slowest 1% of that work took {} under {} and {} under {}",
    ),
    "success": ("operations must not fail", "{} succeeded under {} and {} under {}"),
    "torn_reads": ("readers should seldom see half an operation", "{} of reads did under {} and {} under {}"),
    "exposed_max": (
        "no operation may stay half done for long",
        "the longest lasted {} under {} and {} under {}",
    ),
    "goodput": ("throughput matters most", "commits ran at {} under {} and {} under {}"),
    "reply_p99": ("the slowest replies matter most", "the slowest 1% took {} under {} and {} under {}"),
    "reply_p50": ("typical replies must be fast", "the median was {} under {} and {} under {}"),
}
_TESTED = ("goodput", "reply_p99", "reply_p50")  # the judging tests these itself, given repeats


@dataclass(frozen=True)
class Leaning:
    setting: Setting
    metric: str
    best: Group
    runner_up: Group

    @property
    def concern(self) -> str:
        return _CONCERNS[self.metric][0]

    @property
    def figures(self) -> str:
        words = (word for g in (self.runner_up, self.best) for word in (figure(g, self.metric), g.protocol))
        return _CONCERNS[self.metric][1].format(*words)


def figure(group: Group, name: str) -> str:
    """As it was measured. A percentile that falls on a failure is the client's timeout or more."""
    found = group.estimate(name)
    if found is None:
        return "nothing"
    return METRICS[name].text(found.value) + " or more" * (float("inf") in group.judged(name))


def leanings(study: Study, settings: Sequence[Setting]) -> list[Leaning]:
    """By concern, the weightiest first."""
    fair = {
        setting: [
            g for g in setting.candidates if g.verdict == "consistent" and not study.violated(g.protocol)
        ]
        for setting in settings
        if not fairness.unequal(study, [setting]) and not _one_crowded_repeat(setting)
    }
    found = []
    for name in _CONCERNS:
        for setting, groups in fair.items():
            for group in groups:
                rivals = [rival for rival in groups if rival is not group]
                if rivals and all(_ahead(setting, name, group, rival) for rival in rivals):
                    closest = max if METRICS[name].more_is_better else min
                    found.append(
                        Leaning(
                            setting,
                            name,
                            group,
                            closest(rivals, key=lambda g: sum(g.values(name)) / len(g.ran)),
                        )
                    )
    return found


def _one_crowded_repeat(setting: Setting) -> bool:
    """On a machine with no CPU to spare, one trial can be many times worse than the next."""
    return setting.provisional and any((e.trial.cost.machine_busy or 0) >= SATURATED for e in setting.entries)


def _ahead(setting: Setting, name: str, ours: Group, theirs: Group) -> bool:
    if not (ours.exists(name) and theirs.exists(name)) or flattered(name, ours, theirs):
        return False
    if name == "goodput" and ours.ran[0].trial.rate_per_s:  # the arrivals set it
        return False
    if name in _TESTED:
        pair = {ours.protocol, theirs.protocol}
        tests = (d for d in setting.differences if d.metric == name and set(d.protocols) == pair)
        return any(test.better == ours.protocol and test.across_settings for test in tests)
    if METRICS[name].unit == "ms":
        slowest, fastest = max(ours.judged(name), default=0), min(theirs.values(name))
        return fastest >= max(_TIMES_SLOWER * slowest, slowest + _LEAST_GAP_MS)
    few, many = ours.tallies(name), theirs.tallies(name)
    if not (few and many):
        return False
    highest, lowest = max(tally.share for tally in few), min(tally.share for tally in many)
    chance = statistics.tally_p_value(statistics.pooled(few), statistics.pooled(many))
    return lowest >= max(_TIMES_OFTENER * highest, highest + _LEAST_GAP_SHARE) and chance < _CHANCE
