"""Which witnesses make an operation count as exposed in the live figures."""

from itertools import permutations

import pytest

from harness.engines.model import Witness
from harness.runfolder.records import KindRecord, StepRecord
from harness.web import exposure

STEPS = {
    "look": {"writes": False},
    "hold": {"undo": True, "confirm": True},
    "pay": {},
    "mail": {"after_commit": True},
}
KIND = KindRecord(name="order", steps=[StepRecord(name=n, store=n, **more) for n, more in STEPS.items()])


@pytest.mark.parametrize(
    ("actions", "exposed"),
    [
        ("look:do", False),
        ("look:do hold:do", True),
        ("look:do hold:do hold:undo", False),
        ("look:do hold:do pay:do", True),
        ("look:do hold:do pay:do hold:confirm", False),
        ("look:do hold:do pay:do hold:confirm mail:do", False),
        ("pay:do", True),
    ],
)
def test_the_order_of_sightings_does_not_matter(monkeypatch, actions, exposed):
    monkeypatch.setattr(exposure, "HELD_S", 0)
    pairs = (action.split(":") for action in actions.split())
    for order in permutations([Witness(0, "op", 0, list(STEPS).index(step), verb) for step, verb in pairs]):
        seen = exposure.Exposure([KIND])
        for witness in order:
            seen.see([witness])
        assert list(seen.since()) == ["op"] * exposed
