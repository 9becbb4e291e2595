"""Which trials a finding is about, and the words that name them."""

from collections.abc import Sequence
from typing import Any

from harness.engines.findings import Finding
from harness.scenario.model import Plan
from workloads.reading import shown
from workloads.variants import DEFAULT

MAX_NAMED = 6


def scoped(finding: Finding, own: Sequence[Plan], every: Sequence[Plan]) -> Finding:
    """The finding as it concerns `own` of `every` plan: naming their variant, design or case."""
    inside = _distinct([_facts(plan) for plan in own])
    outside = _distinct([facts for plan in every if (facts := _facts(plan)) not in inside])
    if not inside:
        return finding
    names = _naming(inside, outside)
    text = f"{finding.text} (with {names})" if names else finding.text
    trials = _distinct([{"design": plan.design, **_labels(plan)} for plan in own]) if outside else []
    return finding._replace(text=text, trials=tuple(trials))


def _labels(plan: Plan) -> dict[str, Any]:
    return {key: value for key, value in plan.labels.items() if key not in ("point", plan.searched)}


def _facts(plan: Plan) -> dict[str, Any]:
    return {"design": plan.design, **_labels(plan), "variant": plan.setting.workload.variant or DEFAULT}


def _distinct(items: Sequence[Any]) -> list[Any]:
    return list({repr(item): item for item in items}.values())


def _naming(inside: Sequence[dict[str, Any]], outside: Sequence[dict[str, Any]]) -> str:
    """Each key whose values tell the two apart; or, if none does alone, the combinations."""
    values = {key: _distinct([facts.get(key) for facts in inside]) for key in inside[0]}
    telling = {
        key: own
        for key, own in values.items()
        if outside and None not in own and not any(facts.get(key) in own for facts in outside)
    }
    if outside and not telling:
        keys = [key for key in values if any(facts.get(key) != inside[0][key] for facts in outside)]
        return _either(
            [", ".join(f"{k} = {shown(facts[k])}" for k in keys if k in facts) for facts in inside], "; or "
        )
    if len(values["variant"]) == 1 and values["variant"] != [DEFAULT]:
        telling["variant"] = values["variant"]
    return ", ".join(f"{key} = {_either(list(map(shown, own)), ' or ')}" for key, own in telling.items())


def _either(names: Sequence[str], between: str) -> str:
    names = _distinct(names)
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return between.join(names[:MAX_NAMED]) + more
