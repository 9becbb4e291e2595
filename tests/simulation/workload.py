"""Money that moves between a few hot accounts, in every shape of transaction. Its total never changes."""

import re
from functools import cache

from coordinators.model import Action, Statement, Step, Transaction, Verb
from workloads import witness

STORES, CARD = ("a", "b"), "card"
ACCOUNTS, BALANCE = (1, 2), 100
NO_ACCOUNT = 9  # whatever names it is refused
TIMEOUT_S = 0.3
WITNESSES = witness.TABLE

_ADD = "UPDATE account SET balance = balance + :amount WHERE id = "
_DEBIT = "UPDATE account SET balance = balance - :amount WHERE id = :source AND balance >= :amount"
_HOLD = _DEBIT.replace("SET", "SET held = held + :amount,")
_RELEASE = "UPDATE account SET held = held - :amount WHERE id = :source"
_READ = "SELECT id, balance FROM account WHERE id = :target"

DEBIT = {"do": [_DEBIT], "undo": [_ADD + ":source"], "rows": 1}
CREDIT = {"do": [_ADD + ":target"], "rows": 1}
COUNT = {"do": ["UPDATE account SET visits = visits + 1 WHERE id = :source"]}
SLOW = {"timeout_s": TIMEOUT_S, "delay_s": 2 * TIMEOUT_S, "delay_percentiles_s": (0.1, 2 * TIMEOUT_S)}

# With no way back from these, a refusal parks the operation. They move no money.
_FRAGILE = "UPDATE account SET visits = visits + 1 WHERE id = :fragile"
UNDOABLE = COUNT | {"undo": COUNT["do"]}
VISIT = {"do": ["UPDATE account SET visits = visits + 1 WHERE id = :target"], "rows": 1}
FRAGILE = {"do": [_FRAGILE], "rows": 1}

# The provider's. It takes or refunds the amount, or issues a :ticket. Any other word only needs its names.
CHARGE = {"do": ["take :target"]}
AUTHORISE = {"do": ["take :card"], "undo": ["refund"], "confirm": ["capture"]}
ISSUE = {"do": ["issue"], "undo": ["void :ticket"]}
HOLD = {"do": ["hold :card"], "undo": ["void"]}

# Each step is its store and its keys.
KINDS = {
    "transfer": [("a", DEBIT), ("b", CREDIT)],
    "transfer back": [("b", DEBIT), ("a", CREDIT)],
    "with a timeout": [("a", DEBIT), ("b", CREDIT | SLOW)],
    "with an after_commit step": [("a", DEBIT), ("b", CREDIT), ("a", COUNT | {"after_commit": True})],
    "with a confirm, and a step after the pivot": [
        ("b", {"do": [_HOLD], "undo": [_RELEASE, _ADD + ":source"], "confirm": [_RELEASE], "rows": 1}),
        ("a", {"do": [_READ, _ADD + ":id"], "rows": 1}),
        ("b", COUNT),
    ],
    "in one store": [("a", DEBIT), ("a", CREDIT)],
    "in one step": [("b", {"do": [_DEBIT, _ADD + ":other"], "rows": 1, "timeout_s": TIMEOUT_S})],
    "in one step with no timeout": [("a", {"do": [_DEBIT, _ADD + ":other"], "rows": 1})],
    "in one store, with an after_commit step": [
        ("b", DEBIT),
        ("b", CREDIT),
        ("a", COUNT | {"after_commit": True}),
    ],
    "by card": [("a", DEBIT), (CARD, CHARGE)],
    "by card, in two stores": [("b", DEBIT), (CARD, CHARGE), ("a", COUNT)],
    "by card, captured after the commit": [("a", DEBIT), (CARD, AUTHORISE)],
    "card first": [(CARD, AUTHORISE), ("a", DEBIT)],
    "card first, with a timeout": [(CARD, HOLD), (CARD, AUTHORISE | SLOW), ("b", DEBIT), ("a", COUNT)],
    "card first, with columns and an after_commit step": [
        (CARD, ISSUE | {"confirm": ["stamp :ticket :id"]}),
        ("a", DEBIT),
        ("b", {"do": [_READ, _ADD + ":id"], "rows": 1}),
        (CARD, {"do": ["mail :ticket"], "after_commit": True}),
    ],
    "card first and last": [(CARD, HOLD | {"confirm": ["keep"]}), ("b", DEBIT), (CARD, AUTHORISE)],
    "with nothing but calls": [(CARD, ISSUE), (CARD, HOLD | {"confirm": ["keep"]})],
    "with a void that may be refused": [(CARD, HOLD | {"undo": ["void :fragile"]}), ("a", VISIT)],
    "with a capture that may be refused": [(CARD, HOLD | {"confirm": ["keep :fragile"]}), ("b", VISIT)],
    "with a last call whose capture may be refused": [
        ("a", UNDOABLE),
        (CARD, HOLD | {"confirm": ["keep :fragile"]}),
    ],
    "with an undo that may be refused": [("a", COUNT | {"undo": [_FRAGILE]}), ("b", UNDOABLE), ("a", VISIT)],
    "with a confirm that may be refused": [("b", UNDOABLE | {"confirm": [_FRAGILE]}), ("a", VISIT)],
    "with a step that may be refused after the pivot": [("a", VISIT), ("b", FRAGILE)],
    "with an after_commit step that may be refused": [("b", VISIT), ("a", FRAGILE | {"after_commit": True})],
}
NAMES = list(KINDS)
CALLING_FIRST = [kind for kind, steps in enumerate(KINDS.values()) if steps[0][0] == CARD]


def schema(dialect):
    return (
        "CREATE TABLE account (id int PRIMARY KEY, balance int, held int, visits int)",
        *(f"INSERT INTO account VALUES ({id}, {BALANCE}, 0, 0)" for id in ACCOUNTS),
        f"CREATE TABLE {WITNESSES} (id {dialect.serial} PRIMARY KEY,"
        " op_id text, kind int, step int, verb text)",
    )


def _statement(text):
    pieces = re.split(r":(\w+)", text)
    reads = text.startswith("SELECT")
    return Statement(tuple(pieces[::2]), tuple(pieces[1::2]), reads, not reads, "FOR UPDATE" in text)


def _step(kind, index, store, keys):
    keys = dict(keys)
    rows, later = keys.pop("rows", None), keys.pop("after_commit", False)
    for verb in (verb for verb in Verb if verb in keys):
        statements = tuple(map(_statement, keys[verb]))
        guarded = 1 if "fragile" in statements[0].names else rows if verb == "do" else None
        keys[verb] = Action(witness.witness(kind, index, verb), statements, guarded)
    return Step(index, f"step{index}", store, api=store == CARD, **keys), later


@cache
def transaction(index, kind):
    """A schedule numbers its own transactions. Witnesses carry `kind`, which is the same in all."""
    steps = [_step(kind, place, *step) for place, step in enumerate(KINDS[NAMES[kind]])]
    own, later = (tuple(step for step, late in steps if late is wanted) for wanted in (False, True))
    return Transaction(index, NAMES[kind], own, later)


def params(dice, op_id, kind, easy=False):
    """Unless it is `easy`, it may be refused at any step, be parked, or outlast a timeout."""
    refused = not easy and dice.random() < 0.3
    return {
        "op_id": op_id,
        "kind": kind,
        "source": dice.choice(ACCOUNTS),
        "other": dice.choice(ACCOUNTS),
        "target": NO_ACCOUNT if refused else dice.choice(ACCOUNTS),
        "card": NO_ACCOUNT if not easy and dice.random() < 0.15 else ACCOUNTS[0],
        "fragile": NO_ACCOUNT if not easy and dice.random() < 0.5 else ACCOUNTS[0],
        "amount": 1 if easy else dice.choice((3, 5, 7, 11, 13, 17, 61, 1000)),
        "#delay step1": 0.0 if easy else TIMEOUT_S * dice.choice((0.0, 0.5, dice.uniform(0.9, 1.05), 2.0)),
    }
