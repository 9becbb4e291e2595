"""Random faults, drawn from the seed before the trial starts, so that the trial can be replayed."""

import math
import random
from collections.abc import Collection, Mapping, Sequence

from harness.faults.table import FAULTS
from harness.scenario.model import Fault, Setting

_LENGTH_S = (0.1, 3.0)  # drawn on a log scale: most are short, so that work goes on between them
_DELAY_S = (0.01, 0.5)
_RESTART_S = 1.0


def draw(setting: Setting, targets: Sequence[str], kinds: Mapping[str, Collection[str]]) -> tuple[Fault, ...]:
    """The faults that `chaos.every` asks for, in time order. The setting's own faults are not among them.

    Times and lengths depend on the seed alone, so protocols with different targets are struck at the
    same moments.
    """
    if setting.chaos_every_s is None:
        return ()
    possible = {
        target: sorted(kind for kind in set(kinds.get(target, ())) if FAULTS[kind].random)
        for target in targets
    }
    down: dict[str, list[tuple[float, float]]] = {target: [] for target in targets}
    for fault in setting.faults:
        _note_outage(down, fault)
        _use_standby(possible, fault)
    clock = random.Random(f"chaos times {setting.seed}")
    dice = random.Random(f"chaos choices {setting.seed}")
    faults = []
    at_s = 0.0
    while (at_s := at_s + clock.expovariate(1 / setting.chaos_every_s)) < setting.load.duration_s - 0.001:
        start_s, for_s = round(at_s, 3), round(math.exp(clock.uniform(*map(math.log, _LENGTH_S))), 3)
        end_s = start_s + for_s + _RESTART_S
        up = [
            target
            for target in targets
            if possible[target]
            and not any(start_s < to_s and from_s < end_s for from_s, to_s in down[target])
        ]
        if up:
            target = dice.choice(up)
            kind = dice.choice(possible[target])
            by_s = round(dice.uniform(*_DELAY_S), 3) if FAULTS[kind].keys.sized else None
            faults.append(Fault(kind, target, start_s, for_s, by_s=by_s))
            _note_outage(down, faults[-1])
            _use_standby(possible, faults[-1])
    return tuple(faults)


def _note_outage(down: dict[str, list[tuple[float, float]]], fault: Fault) -> None:
    if FAULTS[fault.kind].takes_down and fault.target in down:
        for_s = math.inf if fault.for_s is None else fault.for_s
        down[fault.target].append((fault.at_s, fault.at_s + for_s + _RESTART_S))


def _use_standby(possible: dict[str, list[str]], fault: Fault) -> None:
    if FAULTS[fault.kind].needs_standby and fault.target in possible:
        possible[fault.target] = [kind for kind in possible[fault.target] if not FAULTS[kind].needs_standby]
