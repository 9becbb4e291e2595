"""Whatever weakens a run's answer, in a few sentences however many trials there were."""

import re
from collections.abc import Iterable, Sequence

from harness.analysis.judging import fairness
from harness.analysis.judging.causes import causes
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.limit_choice import along
from harness.analysis.judging.metrics import METRICS
from harness.analysis.judging.study import Setting, Study, where
from harness.analysis.judging.unfinished import still_open
from harness.analysis.measures.figures import SATURATED
from harness.analysis.wording import counted, listed

_MOST_OF_A_KIND = 4


def caveats(study: Study) -> list[str]:
    """The gravest first."""
    ran = [entry for entry in study.entries if entry.trial.not_applicable is None]
    before = [
        caveat
        for run in study.runs
        for caveat in run.caveats
        if not caveat.protocols or set(caveat.protocols) & set(study.protocols)
    ]
    during = [caveat for entry in ran for caveat in entry.trial.caveats]

    def recorded(unfair: bool) -> list[str]:
        texts = [caveat.text for caveat in before if caveat.unfair == unfair]
        return _few([*texts, *_merged(caveat.text for caveat in during if caveat.unfair == unfair)])

    found = [
        *recorded(unfair=True),
        *_few(uneven_faults(study)),
        *_few(stopped_early(study)),
        *_inconclusive(ran),
        *_few(_merged(text for entry in ran for text in entry.summary.doubts)),
        *recorded(unfair=False),
        *_few(_limits(study)),
        *_few(each.text for each in still_open(study)),
        *_watched(study),
        *_too_few(study),
        *_provisional(study),
        *_random_faults(study),
        *_machine([entry for entry in ran if not entry.trial.search]),  # a search overloads on purpose
        *_few(_merged(text for entry in ran for text in entry.trial.warnings)),
    ]
    return list(dict.fromkeys(found))


def stopped_early(study: Study) -> list[str]:
    found = []
    for index, run in enumerate(study.runs):
        finished = sum(entry.run == index for entry in study.entries)
        if run.stopped is not None or finished < run.planned_trials or not finished:
            why = f": {run.stopped.rstrip('.')}" if run.stopped else ""
            planned = counted(run.planned_trials, "trial")
            done = counted(finished, "trial") if run.budget_s else f"{finished} of {planned}"
            found.append(f"The run of {run.scenario} stopped after {done}{why}.")
    return found


def _limits(study: Study) -> list[str]:
    found = []
    for search, limit in study.limits:
        if limit.finding == "not-monotonic":
            found.append(_sentence(f"{along(search)}, {limit.protocol} {limit.standing}"))
        if machine := [cause.text for cause in causes(limit) if cause.of_machine]:
            found.append(f"{limit.protocol}'s limit {along(search)} may be this machine's. {machine[0]}")
    return found


def uneven_faults(study: Study) -> list[str]:
    sides: dict[tuple[tuple[str, ...], tuple[str, ...]], tuple[list[str], list[Setting]]] = {}
    for setting in study.settings:
        groups = [group for group in setting.groups.values() if group.ran]
        pairs = [(f, a, b) for a in groups for b in groups if a is not b for f in fairness.struck_only(a, b)]
        for fault in dict.fromkeys(fault for fault, *_ in pairs):
            spared = tuple(dict.fromkeys(b.protocol for f, _, b in pairs if f == fault))
            struck = tuple(dict.fromkeys(a.protocol for f, a, _ in pairs if f == fault))
            faults, settings = sides.setdefault((struck, spared), ([], []))
            faults.append(fault)
            settings.append(setting)
    return [
        _sentence(
            f"{_at(study, settings)}{fairness.uneven(dict.fromkeys(faults), struck, spared)}, "
            "so their results are not a fair comparison"
        )
        for (struck, spared), (faults, settings) in sides.items()
    ]


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _at(study: Study, settings: Iterable[Setting]) -> str:
    own = list(dict.fromkeys(settings))
    return f"at {where(own)}, " if len(own) < len(study.settings) else ""


def _merged(texts: Iterable[str]) -> list[str]:
    """Texts that differ only in their figures are one, and the first stands for the rest."""
    alike: dict[str, str] = {}
    for text in texts:
        alike.setdefault(re.sub(r"(?<![\w-])\d[\d.,]*(?![\d.,]*pc)", "", text), text)
    return list(alike.values())


def _few(texts: Iterable[str]) -> list[str]:
    own = list(dict.fromkeys(texts))
    if len(own) <= _MOST_OF_A_KIND + 1:
        return own
    return [
        *own[:_MOST_OF_A_KIND],
        f"There are {len(own) - _MOST_OF_A_KIND:,} more like these in summary.json.",
    ]


def _among(some: Sequence[Entry], every: Sequence[Entry]) -> str:
    names = listed(dict.fromkeys(entry.trial.protocol for entry in some), 4)
    return f"{len(some):,} of {counted(len(every), 'trial')} ({names})"


def _inconclusive(ran: Sequence[Entry]) -> list[str]:
    found = [entry for entry in ran if entry.summary.verdict == "inconclusive"]
    if not found:
        return []
    why = listed(_merged(entry.summary.why for entry in found), 3, "; ")
    return [_sentence(f"{_among(found, ran)} {'are' if found[1:] else 'is'} inconclusive: {why}")]


def _watched(study: Study) -> list[str]:
    for setting in study.settings:
        watched = {name: group.ran[0].trial.wired for name, group in setting.groups.items() if group.ran}
        if len(set(watched.values())) > 1:
            return [
                f"Only {listed(name for name in watched if watched[name])} reached the databases through the"
                " proxy that reads them, which adds to its times. network.wire = true evens that."
            ]
    return []


def _too_few(study: Study) -> list[str]:
    thin = [
        (setting, name)
        for setting in study.settings
        for group in setting.candidates
        for name in group.objectives("unclear")
        if group.judged(name) and group.samples_needed(name)
    ]
    labels = listed(dict.fromkeys(METRICS[name].label for _, name in thin))
    text = f"there are too few samples to judge {labels}; raise load.duration or repeat"
    return [_sentence(_at(study, (setting for setting, _ in thin)) + text)] if thin else []


def _provisional(study: Study) -> list[str]:
    once = [setting for setting in study.settings if setting.provisional]
    text = "the figures are provisional: they come from one repeat, and another may differ"
    return [_sentence(_at(study, once) + text)] if once else []


def _random_faults(study: Study) -> list[str]:
    def drawn(setting: Setting) -> set[frozenset[str]]:
        return {
            frozenset(fault.name for e in group.ran for fault in e.trial.faults if fault.fired)
            for group in setting.candidates
            if group.entries[0].trial.scenario.get("chaos.every")
        }

    differ = [setting for setting in study.settings if len(drawn(setting)) > 1]
    text = "random faults were drawn among each protocol's own processes, so they were not the same for all"
    return [_sentence(_at(study, differ) + text)] if differ else []


def _machine(ran: Sequence[Entry]) -> list[str]:
    found = []
    if busy := [entry for entry in ran if (entry.trial.cost.machine_busy or 0) >= SATURATED]:
        found.append(f"The CPU was saturated in {_among(busy, ran)}, so timings also measure this machine.")
    if late := [entry for entry in ran if not entry.summary.generator.on_time]:
        found.append(f"The load generator was late or lost operations in {_among(late, ran)}.")
    return found
