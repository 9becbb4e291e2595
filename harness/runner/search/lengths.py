"""How long a question's trials are."""

import math

from harness.analysis.figures import JUDGEABLE
from harness.analysis.statistics.fixed import enough_for
from harness.scenario.model import Question, Setting

SEARCH_S = 10.0  # a search's full trial, unless the scenario gives a duration
_SHORT_PART = 0.4
_SHORTEST_S = 2.0
_FEWEST_OPERATIONS = 20
_MOST_OPERATIONS = 1_000_000


def trial_s(question: Question, setting: Setting, longest_s: float, *, short: bool = False) -> float:
    """A full trial is made longer, up to `longest_s`, until it has enough operations for each objective.

    Faults, changes of rate and replayed rows have their places in a trial, so with them it keeps its length.
    """
    load, search = setting.load, question.search
    timed = setting.faults or setting.chaos_every_s or load.changes or load.speed
    if timed or (search and search.key == "load.duration") or not (load.rate_per_s or load.clients):
        return load.duration_s
    rate_per_s = load.rate_per_s or math.inf
    least_s = min(math.ceil(_FEWEST_OPERATIONS / rate_per_s), load.duration_s)
    full_s = max(SEARCH_S, least_s) if search and not question.duration_given else load.duration_s
    full_s = max(full_s, math.ceil(min(_operations(setting) / rate_per_s, longest_s)))
    return min(max(round(full_s * _SHORT_PART), _SHORTEST_S, least_s), full_s) if short else full_s


def _operations(setting: Setting) -> int:
    counted = (name for name in setting.slo if JUDGEABLE[name].percentile or name == "success")
    most = max((enough_for(JUDGEABLE[name].allowance(setting.slo[name])) for name in counted), default=0)
    return min(most, _MOST_OPERATIONS)
