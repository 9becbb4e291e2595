"""The comparison of the rows that a crash left with those of fault-free runs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.analysis.crashes.ends import Doubt, Norm, audit
from harness.runfolder.crashes import Crash, SavedEnd
from tests.harness.analysis.crashes.shop import Shop, commit, judged

STRANGER = "00000000-0000-4000-8000-000000000000"


def kinds(finding):
    return {(each.table, each.kind) for each in finding.end.differences}


def placed(**changes):
    return lambda shop: [shop.place(**changes), shop.pay(), shop.finish()]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_a_heartbeat_timestamps_and_uuids_raise_no_alarm(seed):
    shop = Shop(seed)
    lesson = shop.lesson()
    shop.number += seed  # a crash uses up numbers of a sequence
    finding = judged(lesson, shop.episode())
    assert (finding.verdict, finding.end.state) == ("consistent", "whole")
    assert [point.name for point in Norm(lesson).points] == [
        f"{side}-commit:db{n}" for n in ("", ":2", ":3") for side in ("before", "after")
    ]


@pytest.mark.parametrize(
    ("commits", "state", "found"),
    [
        (lambda s: [s.place()], "half-done", {("job", "extra"), ("account", "value")}),
        (lambda s: [s.pay()], "half-done", {("orders", "missing"), ("line", "missing")}),
        (lambda s: [s.place(), s.pay(), s.pay(), s.finish()], "repeated", {("account", "value")}),
        (lambda s: [s.place(), s.pay(-12), s.finish()], "half-done", {("account", "value")}),
        (placed(order={"basket": 1}), "half-done", {("orders", "parent")}),
        (placed(line={"order_id": STRANGER}), "half-done", {("line", "parent")}),
        (placed(order={"at": None}), "half-done", {("orders", "null")}),
        (lambda s: [], "lost", {("orders", "missing"), ("line", "missing"), ("account", "value")}),
    ],
    ids=["cut", "no-order", "double-debit", "credit", "parent", "undeclared-parent", "null", "lost"],
)
def test_a_wrong_end_is_a_violation_that_names_its_tables(commits, state, found):
    shop = Shop()
    finding = judged(shop.lesson(), shop.episode(commits))
    assert (finding.verdict, finding.end.state, kinds(finding)) == ("violated", state, found)


@pytest.mark.parametrize(
    ("commits", "told", "resend", "state"),
    [
        (lambda s: [], "unknown", False, "none"),
        (lambda s: [], "no", False, "none"),
        (lambda s: [s.pay(), s.pay(-12)], "unknown", False, "none"),
        (lambda s: [], "unknown", True, "lost"),
        (Shop.whole, "unknown", False, "whole"),
        (Shop.whole, "no", False, "denied"),
    ],
)
def test_what_is_right_depends_on_what_the_client_was_told(commits, told, resend, state):
    shop = Shop()
    finding = judged(shop.lesson(resend=resend), shop.episode(commits, told))
    assert finding.end.state == state
    assert finding.verdict == ("consistent" if state in ("none", "whole") else "violated")


@pytest.mark.parametrize(
    ("change", "column"), [({"tries": 2}, "tries"), ({"note": '{"token": "t", "currency": "USD"}'}, "note")]
)
def test_another_value_in_a_new_row_is_inconclusive_until_it_is_ignored(change, column):
    shop = Shop()
    lesson, episode = shop.lesson(), shop.episode(placed(order=change))
    finding = judged(lesson, episode)
    assert (finding.verdict, kinds(finding)) == ("inconclusive", {("orders", "detail")})
    assert judged(lesson.model_copy(update={"ignore": [f"Orders.{column}"]}), episode).verdict == "consistent"


def test_a_new_row_that_stopped_on_its_way_is_half_done_and_one_that_went_further_is_not():
    def shipped(shop, tries=2):
        placed = shop.place()
        done = commit(
            "ship", ("orders", shop.order, shop.order | {"tries": tries}), ("job", {"id": shop.number}, None)
        )
        return [placed, done, commit("ack")]

    def never_shipped(shop):
        return [shop.place(), shop.finish()]

    shop = Shop()
    lesson = shop.lesson([shop.episode(shipped) for _ in range(3)])
    stopped = judged(lesson, shop.episode(never_shipped))
    assert (stopped.verdict, stopped.end.state, kinds(stopped)) == (
        "violated",
        "half-done",
        {("orders", "detail")},
    )
    assert judged(lesson, shop.episode(lambda s: shipped(s, tries=3)[:2])).verdict == "inconclusive"


def test_an_accepted_end_covers_its_like_and_no_other():
    def cancelled(shop):
        return [shop.place(order={"total": "0"}), shop.finish()]

    shop = Shop()
    saved = SavedEnd(operation="checkout", point="", episode=shop.episode(cancelled))
    lesson = shop.lesson(accepted=[saved])
    assert judged(lesson, shop.episode(cancelled)).end.state == "accepted"
    assert judged(lesson, shop.episode(lambda s: [s.place(), s.finish()])).verdict == "violated"


def test_a_heartbeat_hides_no_other_column_of_its_row():
    def busy(shop):
        return [*shop.whole(), commit("claim", ("worker", shop.worker, shop.worker | {"id": 2}))]

    shop = Shop()
    assert kinds(judged(shop.lesson(), shop.episode(busy))) == {("worker", "value")}


def test_runs_that_do_not_agree_are_inconclusive_and_name_the_table():
    shop = Shop()
    odd = shop.episode(lambda s: [*s.whole(), commit("log", ("audit", None, {"what": "x"}))])
    finding = judged(shop.lesson([shop.episode(), odd, shop.episode()]), shop.episode())
    assert (finding.verdict, finding.doubts) == ("inconclusive", [Doubt("unsteady", "db", ("audit",))])


def test_a_commit_that_the_wire_did_not_carry_is_inconclusive():
    def hidden(shop):
        return [shop.place(), shop.pay().model_copy(update={"process": None}), shop.finish()]

    shop = Shop()
    finding = judged(shop.lesson([shop.episode(hidden) for _ in range(3)]), shop.episode(hidden))
    assert (finding.verdict, finding.doubts) == ("inconclusive", [Doubt("off-the-wire", "db", ("account",))])
    ignoring = shop.lesson([shop.episode(hidden) for _ in range(3)], ignore=["account"])
    assert judged(ignoring, shop.episode(hidden)).verdict == "consistent"


def test_a_point_that_was_never_reached_is_inconclusive():
    lesson = Shop().lesson()
    finding = audit(Crash(lesson=lesson, point="after-commit:db:2"), Norm(lesson))
    assert (finding.verdict, finding.doubts) == ("inconclusive", [Doubt("unreached", "db", ("account",))])


def test_an_operation_is_unfinished_until_its_own_commits_are_made_whatever_else_commits():
    def with_a_slow_heartbeat(shop):
        old, new = ({"id": 1, "touched": shop.now()} for _ in range(2))
        return [shop.place(), shop.pay(), commit("slow", ("account", old, new))]

    shop = Shop()
    norm = Norm(shop.lesson())
    ends = [norm.end(shop.episode(each)) for each in (lambda _: [], with_a_slow_heartbeat, Shop.whole)]
    assert [end.unfinished for end in ends] == [False, True, False]


def test_a_right_end_must_have_lasted_and_have_nothing_prepared():
    shop = Shop()
    lesson = shop.lesson()
    assert judged(lesson, shop.episode(watched_s=2)).doubts == [Doubt("unsettled")]
    assert judged(lesson, shop.episode(prepared=["db"])).end.state == "stuck"
