"""The messages that a crash leaves in a broker, beside those that a fault-free run leaves."""

import pytest

from harness.analysis.crashes.ends import Doubt
from harness.runfolder.crashes import SavedEnd
from tests.harness.analysis.crashes.shop import Shop, judged


def left(count):
    return {"queue": {"mail": count}}


def lesson_of(shop, *counts, **more):
    return shop.lesson([shop.episode(queued=left(count)) for count in counts], **more)


@pytest.mark.parametrize(
    ("usual", "commits", "count", "verdict", "state"),
    [
        (1, Shop.whole, 1, "consistent", "whole"),
        (1, lambda _: [], 0, "consistent", "none"),
        (1, Shop.whole, 0, "violated", "half-done"),
        (1, lambda _: [], 1, "violated", "half-done"),
        (1, Shop.whole, 2, "inconclusive", "still-queued"),
        (0, Shop.whole, 1, "inconclusive", "still-queued"),
        (0, lambda _: [], 1, "violated", "half-done"),
    ],
    ids=["whole", "none", "lost", "ghost", "sent-twice", "not-yet-redelivered", "ghost-not-yet-consumed"],
)
def test_messages_are_compared_by_their_count(usual, commits, count, verdict, state):
    shop = Shop()
    finding = judged(lesson_of(shop, *[usual] * 3), shop.episode(commits, "unknown", queued=left(count)))
    assert (finding.verdict, finding.end.state) == (verdict, state)


def test_a_queue_on_which_fault_free_runs_differ_is_named():
    shop = Shop()
    finding = judged(lesson_of(shop, 1, 2, 1), shop.episode(queued=left(1)))
    assert (finding.verdict, finding.doubts) == (
        "inconclusive",
        [Doubt("unsteady", "queue", ("queue.mail",))],
    )


@pytest.mark.parametrize("more", [{"ignore": ["queue.mail"]}, {"idle_queued": left(4)}])
def test_a_queue_that_is_ignored_or_grows_by_itself_is_left_out(more):
    shop = Shop()
    assert judged(lesson_of(shop, 1, 2, 1, **more), shop.episode(queued=left(7))).verdict == "consistent"


def test_a_repeat_can_be_accepted():
    shop = Shop()
    twice = SavedEnd(operation="checkout", point="after-commit:db", episode=shop.episode(queued=left(2)))
    finding = judged(lesson_of(shop, 1, 1, 1, accepted=[twice]), shop.episode(queued=left(2)))
    assert (finding.verdict, finding.end.state) == ("consistent", "accepted")
