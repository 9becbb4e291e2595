"""Which protocol to choose by its limits, and how that joins what the fixed settings say."""

from collections.abc import Mapping

from harness.analysis.judging import fairness
from harness.analysis.judging.choice import Choice
from harness.analysis.judging.limits import Limit, Search
from harness.analysis.judging.study import Setting, Study, setting_name
from harness.analysis.wording import listed


def along(search: Search) -> str:
    return f"along {search.range.key}" + (f" in “{setting_name(search.labels)}”" if search.labels else "")


def _facts(study: Study, search: Search) -> str:
    def standing(limit: Limit) -> str:
        elsewhere = study.violated(limit.protocol) and limit.finding != "violated"
        return f"{limit.protocol} {'is ruled out by a violation' if elsewhere else limit.standing}"

    return f"A{along(search)[1:]}, {'; '.join(map(standing, search.candidates))}."


def choose_by_limits(study: Study, search: Search) -> Choice:
    """The winner clearly meets the objectives at or beyond a value where each rival clearly misses them."""
    setting = Setting(search.labels, {name: limit.group for name, limit in search.limits.items()})
    sound = [limit for limit in search.candidates if not study.violated(limit.protocol)]
    qualified = tuple(limit.protocol for limit in sound if limit.meets is not None)

    def beats(ours: Limit, theirs: Limit) -> bool:
        if fairness.obstacle(study, setting, ours.protocol, theirs.protocol):
            return False
        if study.violated(theirs.protocol):
            return not fairness.excuse(study, ours.protocol, theirs.protocol)
        return ours.bracket.outlasts(theirs.bracket)

    facts = _facts(study, search)
    for limit in sound:
        rivals = [rival for rival in search.candidates if rival is not limit]
        if limit.protocol in qualified and all(beats(limit, rival) for rival in rivals):
            return Choice(limit.protocol, f"Choose {limit.protocol}. {facts}", qualified)
    left = [limit for limit in sound if limit.finding != "before-easy"]
    undecided = tuple(limit.protocol for limit in left if not any(beats(rival, limit) for rival in left))
    if unequal := fairness.unequal(study, [setting]):
        reason = f"No winner. {facts} The comparison is not fair: {unequal}."
        return Choice(None, reason, qualified, undecided, unfair=True)
    if not qualified:
        return Choice(
            None, f"No protocol {'clearly ' * bool(left)}meets the objectives. {facts}", (), undecided
        )
    return Choice(None, f"No winner: none clearly goes further than the rest. {facts}", qualified, undecided)


def choose_with_limits(
    study: Study, by_search: Mapping[Search, Choice], by_setting: Mapping[Setting, Choice], fixed: Choice
) -> Choice:
    """As over settings, a protocol is recommended only if it meets the objectives wherever any does.

    `fixed` is the choice over `by_setting`.
    """
    if len(by_search) == 1 and not by_setting:
        return next(iter(by_search.values()))
    parts = [*by_search.values(), *by_setting.values()]
    # Where one protocol is the choice over all fixed settings, a rival's lead at one of them is no win.
    deciding = (*by_search.values(), fixed) if fixed.protocol else parts
    winners = list(dict.fromkeys(part.protocol for part in deciding if part.protocol))
    qualified = tuple(dict.fromkeys(name for part in parts for name in part.qualified))
    facts = [_facts(study, search) for search in by_search]
    facts += [f"At {_settings(by_setting)}: {fixed.reason.removeprefix('No winner: ')}"] if by_setting else []
    if winners[1:]:
        head = f"It depends on the setting: {listed(winners)} each win somewhere."
    elif winners and _holds_everywhere(winners[0], by_search, by_setting, fixed):
        return Choice(winners[0], " ".join([f"Choose {winners[0]}.", *facts]), qualified)
    else:
        head = "No winner." if qualified else "No protocol clearly meets the objectives."
    undecided = dict.fromkeys([*winners, *(name for part in parts for name in part.undecided)])
    return Choice(None, " ".join([head, *facts]), qualified, tuple(undecided))


def _settings(by_setting: Mapping[Setting, Choice]) -> str:
    return "the other settings" if len(by_setting) > 1 else f"“{next(iter(by_setting)).name}”"


def _holds_everywhere(
    name: str, by_search: Mapping[Search, Choice], by_setting: Mapping[Setting, Choice], fixed: Choice
) -> bool:
    """Also, it has beaten every rival somewhere."""
    rivals = {search: {limit.protocol for limit in search.candidates} for search in by_search}
    others = {group.protocol for setting in by_setting for group in setting.candidates}
    beaten = set(others if fixed.protocol == name else ())
    beaten.update(*(rivals[search] for search, choice in by_search.items() if choice.protocol == name))

    def keeps_up(search: Search, rival: str) -> bool:
        ours, theirs = search.limits.get(name), search.limits[rival].meets
        if not ours or ours.meets is None or theirs is None:
            return False
        return ours.bracket.monotonic and ours.bracket.reaches(ours.meets, theirs)

    return (
        others.union(*rivals.values()) <= beaten
        and all(name in choice.qualified for choice in by_setting.values() if choice.qualified)
        and all(keeps_up(search, rival) for search, choice in by_search.items() for rival in choice.qualified)
    )


def limit_reversals(by_search: Mapping[Search, Choice]) -> list[str]:
    """Where along each key the choice stops mattering."""
    found = []
    for search, choice in by_search.items():
        limits = [search.limits[name] for name in choice.qualified]
        values = [limit.meets for limit in limits if limit.meets is not None and limit.bracket.monotonic]
        if limits[1:] and len(values) == len(limits):
            shared = limits[0].text(min(values, key=lambda value: abs(value - search.range.easy)))
            every = f"{listed(choice.qualified)} {'all' if limits[2:] else 'both'}"
            found.append(f"As far as {shared} {along(search)}, {every} meet the objectives.")
    return found
