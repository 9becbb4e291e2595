"""The verdict on an operation's calls, and the sentence that tells of them."""

import uuid
from types import SimpleNamespace

import pytest

from harness.analysis.crash_matrix import KindMatrix, Struck
from harness.analysis.crashes.ends import Doubt, Norm, audit
from harness.report.words.calls import story
from harness.runfolder.crashes import Answer, Commit, Crash, Episode, Lesson, Signature
from harness.runfolder.rows import Change, TableKeys
from tests.harness.analysis.crashes.shop import commit

CHARGE, MAIL, PUT = "POST /charges", "POST /mail", "PUT /files/{id}"


def new():
    return str(uuid.uuid4())


def call(route=CHARGE, reception="carried-out", id=None, **row):
    row = {"key": new(), "answer->id": id or new(), **{f"path->{name}": text for name, text in row.items()}}
    changes = [Change(table=route, new=row)] if reception == "carried-out" else []
    signature = Signature("pay", "call", route)
    return Commit(t_s=0.1, signature=signature, process="coordinator", changes=changes, reception=reception)


def order(charge):
    return commit("order", ("orders", None, {"id": new(), "charge": charge}))


def whole():
    return [call(id=(charge := new())), order(charge), call(MAIL), call(MAIL), call(PUT, name="a")]


def episode(commits, gets=()):
    gets = [Signature("pay", "call", name) for name in gets]
    return Episode(clock_s=0, commits=commits, gets=gets, answers=[Answer(told="yes")], watched_s=9)


def judged(commits, gets=(), usual=whole):
    keys = {"pay": {CHARGE: TableKeys(unique=["answer->id"], generated=["answer->id"])}}
    runs = [episode(usual()) for _ in range(3)]
    lesson = Lesson(operation="buy", kind="buy", runs=runs, idle=[], keys=keys, quiet_s=1)
    crash = Crash(lesson=lesson, point="after-call:pay", struck="coordinator", episode=episode(commits, gets))
    finding = audit(crash, norm := Norm(lesson))
    struck = Struck(SimpleNamespace(), crash, finding.end)
    return finding, story(KindMatrix("shop", norm, [struck]), struck).removeprefix("Killed after call 1, ")


def test_calls_are_numbered_apart_from_commits():
    lesson = Lesson(operation="", kind="", runs=[episode(whole())], idle=[], keys={}, quiet_s=1)
    assert [(each.label, each.name) for each in Norm(lesson).commits][:3] == [
        ("call 1", "call:pay"),
        ("commit 1", "commit:db"),
        ("call 2", "call:pay:2"),
    ]


def test_keys_and_ids_that_vary_raise_no_alarm_and_nor_does_a_replay():
    charge, *rest = whole()
    finding, told = judged([charge, call(reception="replayed"), *rest])
    assert (finding.verdict, told) == ("consistent", "")


def test_a_row_that_keeps_the_id_of_no_call_is_a_violation():
    charge, _, *rest = whole()
    finding, _ = judged([charge, order("ch_other"), *rest])
    assert [(each.table, each.kind) for each in finding.end.differences] == [("orders", "parent")]


@pytest.mark.parametrize(
    ("commits", "told"),
    [
        (
            lambda: whole()[:1],
            "POST /charges took effect, but POST /mail was never sent and PUT /files/{id} was",
        ),
        (
            lambda: [*whole(), call(MAIL)],
            "POST /mail took effect 3 times, and not twice: the retry had a new",
        ),
        (
            lambda: [*whole(), call("POST /refunds")],
            "POST /refunds took effect, which it never does with no fault",
        ),
        (lambda: whole()[:1] + whole()[2:], "took effect, but its changes to orders are missing."),
        (lambda: [*whole()[:3], call(PUT, name="a")], "but POST /mail took effect once, and not twice."),
        (
            lambda: [call(), call(reception="key-reused")],
            "POST /charges was refused: it had an earlier call's key",
        ),
        (lambda: [*whole(), call(PUT, name="b")], "PUT /files/{id} took effect twice"),
    ],
    ids=["cut", "thrice", "refund", "no-order", "one-of-two", "key-reused", "another-path"],
)
def test_a_wrong_number_of_calls_is_a_violation_that_is_told(commits, told):
    finding, said = judged(commits())
    assert (finding.verdict, told in said) == ("violated", True), said


@pytest.mark.parametrize(
    ("again", "gets", "verdict"),
    [
        (lambda: call(PUT, name="a"), [], "inconclusive"),
        (call, ["GET /charges/search"], "inconclusive"),
        (call, ["GET /charges-today", "GET /customers"], "violated"),
    ],
    ids=["put", "looked-up", "other-gets"],
)
def test_a_repeat_that_the_real_provider_might_not_have_seen_or_minded_has_no_verdict(again, gets, verdict):
    assert judged([*whole(), again()], gets)[0].verdict == verdict


def test_one_key_for_every_operation_is_never_consistent():
    def usual():
        return [call(reception="replayed"), order("ch_1")]

    finding, _ = judged(usual(), usual=usual)
    assert (finding.verdict, finding.doubts) == ("inconclusive", [Doubt("stale-key", "pay", (CHARGE,))])
