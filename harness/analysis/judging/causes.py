"""Why a protocol's limit is where it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.limits import Limit, Tried
from harness.analysis.judging.metrics import METRICS
from harness.analysis.measures.figures import SATURATED
from harness.analysis.summary import HottestKey
from harness.analysis.wording import duration, listed, number, percent

_LOCK_BUSY = 0.75  # of the time; from about here, random arrivals queue long for a lock
_ONE_CORE = ("coordinator", "service", "relay", "locust")  # processes of ours that cannot use a second


@dataclass(frozen=True)
class Cause:
    kind: Literal["violation", "lock", "cpu", "generator", "queue", "objective", "unjudged"]
    text: str  # a sentence

    @property
    def of_machine(self) -> bool:
        return self.kind in ("cpu", "generator")


def causes(limit: Limit) -> list[Cause]:
    """Those of the easiest clear miss: first what was seen there, then what explains it."""
    if (verdict := limit.finding) in ("violated", "inconclusive"):
        whys = [entry.summary.why for entry in limit.entries if entry.summary.verdict == verdict]
        why = whys[0].rstrip(".") if whys else "an objective could not be measured"
        return [Cause("violation" if verdict == "violated" else "unjudged", f"A trial was {verdict}: {why}.")]
    if limit.misses is None:
        return []
    tried = limit.tried[limit.misses]
    at, trials = limit.text(tried.value), tried.group.ran
    return [
        *_objectives(tried, at),
        *_queue(tried, at),
        *_lock(limit, tried),
        *_cpu(trials),
        *_generator(trials),
    ]


def because(limit: Limit) -> str:
    return " ".join(cause.text for cause in causes(limit)) or f"It {limit.standing}."


def ceiling(limit: Limit) -> HottestKey | None:
    """The hottest key at the limit, from the trial whose ceiling is the median.

    The rate does not change a ceiling, but overload blurs it, so a search of rates reads it below the limit.
    """
    sides = (limit.meets, limit.misses) if limit.range.key == "load.rate" else (limit.misses, limit.meets)
    for value in sides:
        trials = [] if value is None else limit.tried[value].group.ran
        if keys := [key for entry in trials if (key := entry.summary.hottest_key)]:
            return sorted(keys, key=lambda key: key.ceiling_per_s)[len(keys) // 2]
    return None


def _lock(limit: Limit, tried: Tried) -> list[Cause]:
    rate_per_s = median(e.trial.rate_per_s or e.summary.goodput_per_s or 0 for e in tried.group.ran)
    if not (hottest := ceiling(limit)) or rate_per_s < _LOCK_BUSY * hottest.ceiling_per_s:
        return []
    text = (
        f"The lock on {hottest.key} allows about {number(hottest.ceiling_per_s)} operations a second:"
        f" {percent(round(hottest.share, 2))} of them need it,"
        f" and each holds it for {duration(hottest.locked_ms)}."
    )
    return [Cause("lock", text)]


def _objectives(tried: Tried, at: str) -> list[Cause]:
    group = tried.group
    missed = [
        f"{METRICS[name].label} ({group.basis(name)}, against {METRICS[name].text(group.limits[name])})"
        for name in group.objectives("missed")
    ]
    return [Cause("objective", f"At {at} it misses {listed(missed, 3)}.")] if missed else []


def _queue(tried: Tried, at: str) -> list[Cause]:
    if tried.queue != "missed":
        return []
    share = percent(round(fmean(entry.summary.queue_growth or 0 for entry in tried.group.ran), 2))
    start = (
        "Its" if tried.group.objectives("missed") else f"At {at} no objective is clearly missed yet, but its"
    )
    return [
        Cause("queue", f"{start} queue was still growing when the load ended, by {share} of the arrivals.")
    ]


def _mostly(trials: Sequence[Entry], holds: Callable[[Entry], bool]) -> bool:
    return 2 * sum(map(holds, trials)) > len(trials)


def _cpu(trials: Sequence[Entry]) -> list[Cause]:
    if (busy := median(entry.trial.cost.machine_busy or 0 for entry in trials)) >= SATURATED:
        return [Cause("cpu", f"This machine's CPU was {busy:.0%} busy, so a larger one may go further.")]
    for name in trials[0].trial.cost.cpu_s:
        core = median(entry.trial.cost.cpu_s.get(name, 0) / entry.trial.duration_s for entry in trials)
        if name.startswith(_ONE_CORE) and core >= SATURATED:
            text = f"The process {name} used {core:.0%} of a core, so a faster CPU may go further."
            return [Cause("generator" if name == "locust" else "cpu", text)]
    return []


def _generator(trials: Sequence[Entry]) -> list[Cause]:
    if not _mostly(trials, lambda entry: not entry.summary.generator.on_time):
        return []
    return [Cause("generator", "The load generator ran late, so the limit may be its own.")]
