"""What would change the recommendation."""

import math

from harness.analysis.judging.choice import Choice
from harness.analysis.judging.group import Group
from harness.analysis.judging.metrics import METRICS
from harness.analysis.judging.study import Setting, Study, where
from harness.analysis.wording import listed, percent


def reversals(study: Study, by_setting: dict[Setting, Choice], choice: Choice) -> list[str]:
    if len(by_setting) == 1:
        return _limits_that_decide(study, next(iter(by_setting)), choice)
    if by_setting and not any(local.qualified for local in by_setting.values()):
        first = next(iter(by_setting))
        return [f"At {where([first])}, {text}" for text in _limits_that_decide(study, first, choice)]
    found = []
    for protocol in study.protocols:
        wins = [s for s, local in by_setting.items() if local.protocol == protocol != choice.protocol]
        if alone := [setting for setting in wins if len(by_setting[setting].qualified) == 1]:
            found.append(f"At {where(alone)}, only {protocol} clearly meets the objectives.")
        if ahead := [setting for setting in wins if setting not in alone]:
            found.append(f"At {where(ahead)}, {protocol} is the best of those that meet the objectives.")
    if nowhere := [setting for setting, local in by_setting.items() if not local.qualified]:
        found.append(f"At {where(nowhere)}, no protocol clearly meets the objectives.")
    if unfair := [setting for setting, local in by_setting.items() if local.unfair]:
        found.append(f"At {where(unfair)}, the protocols were not tried on equal terms.")
    if unsure := [s for s, local in by_setting.items() if _unsure(s, local)]:
        found.append(f"At {where(unsure)}, a result is unclear and more repeats could change it.")
    if by_setting and not found:
        found.append(f"None of the {len(by_setting)} settings tried changes the answer.")
    return found


def _unsure(setting: Setting, choice: Choice) -> bool:
    unbeaten = set(choice.undecided) - set(choice.qualified) and not choice.unfair
    return bool(unbeaten) or any(group.status == "unclear" for group in setting.candidates)


def _limits_that_decide(study: Study, setting: Setting, choice: Choice) -> list[str]:
    found = []
    for group in setting.candidates:
        if study.violated(group.protocol) or group.verdict == "inconclusive":
            continue
        if not all(group.judged(name) for name in group.limits):
            continue
        found += _closest(group) if group.protocol in choice.qualified else _short(group)
    return found


def _short(group: Group) -> list[str]:
    short = [name for name in group.limits if group.objective(name) != "met"]
    if failing := [name for name in short if _worst(group, name) == math.inf]:
        share, label = percent(group.failed(failing[0])), METRICS[failing[0]].label
        return [f"{group.protocol} left {share} unanswered or aborted, which no limit on {label} allows."]
    if not short or any(group.never_ended(name) for name in short):
        return []
    if not group.objectives("missed"):
        return [f"{group.protocol} might qualify with more repeats or a longer load."]
    over = [name for name in short if _used(group, name) > 1]
    limits = listed(f"{METRICS[name].label} of {METRICS[name].text(_worst(group, name))}" for name in over)
    return [f"{group.protocol} might qualify if the objectives allowed {limits}, as in its worst repeat."]


def _closest(group: Group) -> list[str]:
    name = max(group.limits, key=lambda name: _used(group, name))
    if not 0 < _used(group, name) < math.inf:
        return []
    metric = METRICS[name]
    return [
        f"{group.protocol} is closest to its limit on {metric.label}: its worst repeat had "
        f"{metric.text(_worst(group, name))}, against {metric.text(group.limits[name])}."
    ]


def _worst(group: Group, name: str) -> float:
    """A figure that was measured. The end of an interval from few repeats can be absurd."""
    return (min if METRICS[name].more_is_better else max)(group.judged(name))


def _used(group: Group, name: str) -> float:
    """How much of an objective's allowance is used."""
    worst, limit = _worst(group, name), group.limits[name]
    if METRICS[name].more_is_better:
        worst, limit = 1 - worst, 1 - limit
    return worst / limit if limit else math.inf if worst else 0.0
