"""Finds procedures that end their caller's transaction, even on a path that no rehearsal takes."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping

from coordinators.model import Step, Verb
from coordinators.stores.connection import ENDS_TRANSACTION
from workloads.dialects import DIALECTS
from workloads.model import StoreSpec
from workloads.sql_scan import outline

FIX = (
    "take START TRANSACTION, COMMIT and ROLLBACK out of the procedure, and on MySQL any DDL, which commits."
    " A step already runs in a transaction; to refuse it, use SIGNAL or RAISE"
)

_HEAD_LENGTH = 300  # a dump's rows are long, and define nothing
_NAME = r"(?:\S+ \. )?(\S+) "
_DEFINES = re.compile(rf"CREATE [^(]*?\bPROCEDURE (?:IF NOT EXISTS )?{_NAME}\(")
_CALLS = re.compile(rf"\bCALL {_NAME}")


def ending(steps: Iterable[Step], stores: Mapping[str, StoreSpec]) -> Iterator[str]:
    """Says which actions call one, directly or through another."""
    bodies = {name: _bodies(store) for name, store in stores.items() if store.engine in DIALECTS}
    said = set[str]()
    for step, verb in itertools.product(steps, Verb):
        if not (action := step.action(verb)) or not bodies.get(step.store):
            continue
        dialect = DIALECTS[stores[step.store].engine]
        shape = "".join(outline(" NULL ".join(each.texts), dialect) for each in action.statements)
        for name, body in _reached(shape, bodies[step.store]).items():
            if found := dialect.ends_transaction.search(body):
                text = f'step "{step.name}", {verb}: the procedure {name.lower()} has {found[1].strip()}'
                if text not in said:  # kinds of operation may share a step
                    said.add(text)
                    yield f"{text}, so {ENDS_TRANSACTION}"


def _bodies(store: StoreSpec) -> dict[str, str]:
    """The outline of each procedure's last definition. Overloaded names are left to the server."""
    bodies: dict[str, str] = {}
    for statement in store.setup:
        if "PROCEDURE" in statement.sql[:_HEAD_LENGTH].upper():
            shape = outline(statement.sql, DIALECTS[store.engine])
            if defined := _DEFINES.match(shape):
                overloaded = DIALECTS[store.engine].overloads and defined[1] in bodies
                bodies[defined[1]] = "" if overloaded and "CREATE OR REPLACE" not in defined[0] else shape
    return bodies


def _reached(shape: str, bodies: Mapping[str, str]) -> dict[str, str]:
    reached: dict[str, str] = {}
    waiting = _CALLS.findall(shape)
    while waiting:
        if (name := waiting.pop()) in bodies and name not in reached:
            reached[name] = bodies[name]
            waiting += _CALLS.findall(bodies[name])
    return reached
