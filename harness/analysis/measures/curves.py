"""What the charts need of a trial, in a size that does not grow with its operations."""

import numpy as np
import pandas as pd

from harness.analysis.audit.arrays import COMMITTED, Bools, Floats, Ints, TrialArrays, latest
from harness.analysis.measures.branches import Spans
from harness.analysis.measures.times import TrialTimes

# Shared by all trials, so that histograms of repeats add up: 1 µs to 10,000 s, 40 bins to a decade.
EDGES_MS = np.logspace(-3, 7, 401)
LONG_S = 1.0  # a wait that a person notices
_MOST_BINS = 120
_BIN_WIDTHS_S = (0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 300.0, 3600.0)


def histograms(arrays: TrialArrays, measures: TrialTimes) -> dict[str, Ints]:
    """For each measure: its number of samples, then how many exceed each of EDGES_MS."""
    found: dict[str, Ints] = {}
    for name, measure in measures.by_name.items():
        samples = np.sort(measure.ms[arrays.counted & arrays.in_window & ~np.isnan(measure.ms)])
        found[name] = len(samples) - np.searchsorted(samples, [-1, *EDGES_MS], "right")
    return found


def timeline(arrays: TrialArrays, measures: TrialTimes) -> pd.DataFrame:
    """A row for each slice of time. `t_s` is its middle, counted from the end of warm-up."""
    trial = arrays.trial
    finished = measures.settled_s[~measures.by_name["settle"].open]
    last_s = float(np.fmax.reduce(finished, initial=0)) - trial.warmup_s
    width_s = next((w for w in _BIN_WIDTHS_S if trial.duration_s / w <= _MOST_BINS), _BIN_WIDTHS_S[-1])
    loaded = max(int(trial.duration_s / width_s), 1)
    bins = loaded if last_s <= trial.duration_s + width_s else int(np.ceil(last_s / width_s))
    edges_s = trial.warmup_s + width_s * np.arange(min(bins, loaded + 4 * _MOST_BINS) + 1)

    def slowest_ms(chosen: Bools) -> Floats:
        index = np.searchsorted(edges_s, arrays.scheduled_s[chosen], "right") - 1
        return latest(len(edges_s), index, measures.by_name["reply"].ms[chosen])[:-1]

    def long(spans: Spans, chosen: Bools) -> Floats:
        """The mean number in a span that lasted over LONG_S. Like every time, it omits the warm-up."""
        return _mean_open(
            spans, (chosen & arrays.in_window)[spans.op] & (spans.end_s - spans.start_s > LONG_S), edges_s
        )

    def began_long_wait(chosen: Bools) -> Ints:
        began_s = arrays.scheduled_s[
            chosen & arrays.in_window & (arrays.answered_s - arrays.scheduled_s > LONG_S)
        ]
        return np.histogram(began_s.clip(edges_s[0], edges_s[-1]), edges_s)[0]

    waits = Spans(np.arange(arrays.size), arrays.scheduled_s, arrays.answered_s)
    doubts, halves = measures.in_doubt, measures.exposed
    committed_s = arrays.answered_s[arrays.counted & (arrays.outcome == COMMITTED)]
    nothing = np.full(len(edges_s) - 1, np.nan)
    frame = pd.DataFrame(
        {
            "t_s": edges_s[:-1] + width_s / 2 - trial.warmup_s,
            "goodput_per_s": np.histogram(committed_s, edges_s)[0] / width_s,
            "slowest_reply_ms": slowest_ms(arrays.counted),
            "slowest_bystander_ms": slowest_ms(arrays.bystander),
            "in_doubt": _mean_open(doubts, arrays.counted[doubts.op], edges_s) if trial.prepares else nothing,
            "exposed": _mean_open(halves, arrays.counted[halves.op], edges_s),
            "long_replies": long(waits, arrays.counted),
            "long_bystanders": long(waits, arrays.bystander),
            "long_replies_begun": began_long_wait(arrays.counted),
            "long_bystanders_begun": began_long_wait(arrays.bystander),
            "long_in_doubt": long(doubts, arrays.counted),
            "long_exposed": long(halves, arrays.counted),
        }
    )
    missing = measures.missing & {"in_doubt", "exposed"}
    return frame.assign(**{column: np.nan for name in missing for column in (name, f"long_{name}")})


def _mean_open(spans: Spans, chosen: Bools, edges_s: Floats) -> Floats:
    def elapsed_since(times_s: Floats) -> Floats:
        times_s = np.sort(times_s[chosen])
        passed = np.searchsorted(times_s, edges_s)
        return np.asarray(passed * edges_s - np.append(0, np.cumsum(times_s))[passed])

    open_s = elapsed_since(spans.start_s) - elapsed_since(spans.end_s)
    return np.maximum(np.diff(open_s) / np.diff(edges_s), 0).round(4)
