"""The commits of an imagined shop, as its server's log would give them."""

import random
import uuid
from datetime import UTC, datetime

from harness.analysis.crashes.ends import Norm, audit
from harness.runfolder.crashes import Answer, Commit, Crash, Episode, Lesson, Signature
from harness.runfolder.rows import Change, TableKeys

KEYED = {"primary": ["id"], "unique": ["id"]}
KEYS = {
    "account": TableKeys(**KEYED),
    "worker": TableKeys(**KEYED),
    "basket": TableKeys(**KEYED, generated=["id"]),
    "orders": TableKeys(**KEYED, parents={"basket": ("basket", "id")}),
    "line": TableKeys(**KEYED, generated=["id"]),  # it declares no foreign key
    "job": TableKeys(**KEYED, generated=["id"]),
}


def commit(name, *changes, process="coordinator"):
    rows = [Change(table=table, old=_texts(old), new=_texts(new)) for table, old, new in changes]
    return Commit(t_s=0.1, signature=Signature("db", "commit", name), process=process, changes=rows)


def _texts(values):
    return values and {column: None if value is None else str(value) for column, value in values.items()}


class Shop:
    """A checkout is three commits: `place`, `pay` and `finish`."""

    def __init__(self, seed=0):
        self.random = random.Random(seed)
        self.clock_s = 1_800_000_000.0
        self.account = {"id": 1, "balance": 1000, "touched": self.now()}
        self.worker = {"id": 1, "seen": self.now(), "beats": 0}
        self.number = 0
        self.order = None

    def now(self):
        self.clock_s += self.random.uniform(0.001, 0.7)
        return datetime.fromtimestamp(self.clock_s, UTC).isoformat()

    def uuid(self):
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def beat(self):
        old, self.worker = self.worker, {"id": 1, "seen": self.now(), "beats": self.worker["beats"] + 1}
        return commit("beat", ("worker", old, self.worker), process="process:worker")

    def place(self, order=(), line=()):
        self.order = {
            "id": self.uuid(),
            "basket": self.number,
            "total": "12.50",
            "at": self.now(),
            "tries": 1,
        }
        self.order |= {"note": f'{{"token": "{self.uuid()}", "currency": "EUR"}}', **dict(order)}
        line = {"id": self.number + 7, "order_id": self.order["id"], **dict(line)}
        job = {"id": self.number}
        return commit("place", ("orders", None, self.order), ("line", None, line), ("job", None, job))

    def pay(self, amount=12):
        old = self.account
        self.account = {"id": 1, "balance": old["balance"] - amount, "touched": self.now()}
        return commit("pay", ("account", old, self.account))

    def finish(self):
        return commit("finish", ("job", {"id": self.number}, None))

    def whole(self):
        return [self.place(), self.pay(), self.finish()]

    def episode(self, commits=whole, told="yes", **more):
        self.number += 1
        given = [commit("fill", ("basket", None, {"id": self.number}))]
        began_s, made = self.clock_s, []
        for each in commits(self):
            made += [each, *(self.beat() for _ in range(self.random.randrange(3)))]
        more = {"watched_s": 9, "answers": [Answer(told=told)], **more}
        return Episode(clock_s=began_s, given=given, commits=made, **more)

    def lesson(self, runs=None, **more):
        idle = [self.beat(), self.beat()]
        runs = runs or [self.episode() for _ in range(3)]
        keys = {"db": KEYS}
        return Lesson(
            operation="checkout", kind="checkout", runs=runs, idle=idle, keys=keys, quiet_s=5, **more
        )


def judged(lesson, episode):
    crash = Crash(lesson=lesson, point="after-commit:db", struck="coordinator", episode=episode)
    return audit(crash, Norm(lesson))
