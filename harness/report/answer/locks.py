"""The answer of a run whose subject is the lock that a saga takes in Redis."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Setting, Study
from harness.analysis.summary import LockFigures
from harness.analysis.wording import counted, duration, number, percent
from harness.report.answer import facts, safety
from harness.report.answer.model import Answer
from harness.report.answer.places import line_through, swept
from harness.report.answer.tradeoffs import without_objectives
from harness.report.cells import capital, most
from harness.report.document import Cell
from harness.report.labels import Labels

_TIMES_LONGER = 3  # in every repeat, for one lock to be preferred


def locks(entries: Sequence[Entry]) -> list[LockFigures]:
    return [entry.summary.lock for entry in entries if entry.summary.lock]


def of_lock(study: Study) -> Answer:
    answer, entries = without_objectives(study), [e for s in study.settings for e in s.entries]
    trouble = safety.broke(study) or safety.unknown(study)
    if any(found.expired for found in locks(entries)):
        headline, changes = (
            _expiry(entries),
            ["A lifetime for the lock (lock.ttl) that no pause of its holder outlasts."],
        )
    elif facts.struck(entries):
        headline = facts.sentences(_outage(entries), trouble or safety.held(study))
        changes = ["A shorter fault, or a longer wait for the lock (lock.wait)."]
    else:
        advice = _preferences(study) or [_waits(entries)]
        headline, changes = facts.sentences(advice[0], trouble or safety.held(study)), advice[1:]
    labels = Labels(study)
    findings = [
        Cell(
            _finding(setting.entries),
            capital(labels.setting(setting.labels)) if setting.labels else "The lock",
        )
        for setting in study.settings
    ]
    changes.append("Objectives of your own ([slo] in the scenario) would say which waits are too long.")
    return replace(
        answer,
        headline=headline,
        findings=findings,
        changes=changes,
        chart="lock",
        settings=study.settings,
        key=None,
    )


def _success(entries: Sequence[Entry]) -> str:
    return percent(fmean(entry.summary.success or 0 for entry in entries))


def _granted(entries: Sequence[Entry]) -> str:
    found = locks(entries)
    requests = sum(figures.requests for figures in found)
    return percent(sum(round(f.requests * (f.availability or 0)) for f in found) / (requests or 1))


def _waits(entries: Sequence[Entry]) -> str:
    longest_ms = most(figures.wait_ms.max for figures in locks(entries))
    waited = f", and the longest wait was {duration(longest_ms)}" if longest_ms else ""
    return f"{_granted(entries)} of requests got the lock{waited}."


def _finding(entries: Sequence[Entry]) -> str:
    rate = number(fmean(entry.summary.goodput_per_s or 0 for entry in entries))
    waits = _waits(entries) if locks(entries) else f"{_success(entries)} of operations succeeded."
    return facts.sentences(
        waits, f"{rate} commits a second.", facts.violation(entries) or facts.doubt(entries)
    )


def _expiry(entries: Sequence[Entry]) -> str:
    results = {}
    for fenced in (False, True):
        own = [e for e in entries if e.summary.lock and bool(e.trial.scenario.get("lock.fencing")) == fenced]
        if not any(figures.expired for figures in locks(own)):
            continue
        if broken := facts.with_verdict(own, "violated"):
            results[fenced] = facts.damage(broken, 1)
        elif facts.with_verdict(own, "inconclusive"):
            results[fenced] = "the audit was inconclusive"
        else:
            refused = sum(figures.fenced for figures in locks(own))
            results[fenced] = (
                f"the stores refused {counted(refused, 'late write')} and " * bool(refused) + "nothing broke"
            )
    cured = (
        len(results) == 2
        and results[True].endswith("nothing broke")
        and facts.with_verdict(entries, "violated")
    )
    words = {False: "Without fencing (a store's check for a stale holder)", True: "With fencing"}
    opening = "The lock expired while it was held" + ", so use fencing" * bool(cured)
    return facts.sentences(f"{opening}.", *(f"{words[fenced]}, {text}." for fenced, text in results.items()))


def _outage(entries: Sequence[Entry]) -> str:
    struck = [entry for entry in entries if facts.struck([entry])]
    locked, unlocked = ([e for e in struck if bool(e.summary.lock) == wanted] for wanted in (True, False))
    if not locked:
        return _waits(entries)
    against = f", against {_success(unlocked)} with no lock" if unlocked else ""
    served = f"{_success(locked)} of operations succeeded{against}"
    return f"With the fault, {_granted(locked)} of requests got the lock, and {served}."


def _preferences(study: Study) -> list[str]:
    """For each key of the lock that was swept, the value with much the shortest slow waits, if one has."""

    def waits(setting: Setting) -> list[float]:
        sound = all(entry.summary.verdict == "consistent" for entry in setting.entries)
        return [figures.wait_ms.p99 or 0 for figures in locks(setting.entries)] * sound

    labels, found = Labels(study), []
    for key in (key for key in swept(study.settings) if key.startswith("lock.")):
        gaps = []  # how many times longer, the setting with the shortest waits, and the next
        for setting in study.settings:
            line = [other for other in line_through(setting, study.settings, key) if waits(other)]
            if line[1:]:
                best, second, *_ = sorted(line, key=lambda other: fmean(waits(other)))
                gaps.append((min(waits(second)) / (max(waits(best)) or 0.01), best, second))
        wide = [gap for gap in gaps if gap[0] >= _TIMES_LONGER]
        if not wide:
            continue
        _, best, second = max(wide, key=lambda gap: gap[0])
        rest = {k: v for k, v in best.labels.items() if k != key}
        always = all(gap[1].labels[key] == best.labels[key] for gap in gaps)
        ours, theirs = (labels.phrase(key, setting.labels[key]) for setting in (best, second))
        shortest, longest = (duration(fmean(waits(setting))) for setting in (best, second))
        opening = "Prefer" if always else f"With {labels.setting(rest)}, prefer"
        where = f"with {labels.setting(rest)}, " * (always and bool(rest))
        waited = f"the slowest 1% waited {shortest} for the lock, against {longest} with {theirs}"
        found.append(f"{opening} {ours}: {where}{waited}.")
    return found
