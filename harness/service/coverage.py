"""What a workload's evidence and invariants leave unchecked, when the user's own service does its steps."""

import json
import re
from collections.abc import Collection, Iterable, Iterator

from coordinators.model import Engine, Step, Verb
from harness.engines.table import ENGINES
from harness.runfolder.records import Trial
from workloads.dialects import DIALECTS
from workloads.model import StoreSpec, Workload
from workloads.sql_scan import outline, tokens
from workloads.sql_tables import Reads, tables_read

_MAY_DEFINE = re.compile(r"\A.{0,500}\b(?:VIEW|FUNCTION)\b", re.IGNORECASE | re.DOTALL)
_DEFINITION = re.compile(r"CREATE [^(]*?\b(?:VIEW|FUNCTION) (?:IF NOT EXISTS )?(?:\S+ \. )?(\S+)")


def mark_steps(trial: Trial, workload: Workload, ignore: Collection[str]) -> None:
    """Tell the audit which steps need evidence. One that uses no table stands for the service's own code."""
    ignored = {name.lower() for name in ignore}
    for kind, record in zip(workload.kinds, trial.kinds, strict=True):
        for step, step_record in zip(kind.transaction.all_steps, record.steps, strict=True):
            store = workload.stores[step.store]
            if not store.api and not kind.bystander:
                changed = _changed_by(step, store.engine)
                step_record.writes = step.writes or not _reads_data(step, store.engine)
                step_record.ignored = bool(changed) and changed <= ignored


def changed_by_steps(workload: Workload) -> set[str]:
    """The tables that its steps change, and the routines that they call."""
    steps = (step for kind in workload.kinds for step in kind.transaction.all_steps)
    return {name for step in steps for name in _changed_by(step, workload.stores[step.store].engine)}


class TableChecks:
    """Which tables of one SQL store are read by the workload's checks."""

    def __init__(self, workload: Workload, store: str, ignore: Collection[str]) -> None:
        self._store, self._ignore = store, ignore
        schema = _Schema(workload.stores[store])
        checked = {name.lower() for name in ignore} | _of_bystanders_alone(workload, store)
        for invariant in workload.invariants:
            checked |= schema.read_by(invariant.queries.get(store, ""))
        counted: set[str] = set()
        self._subtracted: dict[str, str] = {}  # each table, to a step whose evidence subtracts it
        for kind in workload.kinds:
            for (index, verb), sql in kind.evidence.items():
                step = kind.transaction.all_steps[index]
                if step.store == store:
                    (counted if verb is Verb.DO else checked).update(schema.read_by(sql))
                    self._subtracted |= dict.fromkeys(schema.subtracted_by(sql), step.name)
        self._checked = checked | (counted - self._subtracted.keys())

    def unchecked(self, tables: Iterable[str]) -> list[str]:
        return sorted(table for table in tables if self._checked.isdisjoint([table.lower(), _bare(table)]))

    def doubts(self, changed: Collection[str], system: str) -> Iterator[str]:
        """For unchecked tables that the service has changed: the lines to add."""
        for table in changed:
            if step := self._subtracted.get(_bare(table)):
                yield (
                    f'nothing counts the rows of "{table}" in "{self._store}", so a double undo would not'
                    f' show: give the step "{step}" undo_evidence = "SELECT id FROM {table}",'
                    " with the column that holds the operation's id"
                )
        if unread := [table for table in changed if _bare(table) not in self._subtracted]:
            names, line = ", ".join(map(json.dumps, unread)), json.dumps([*self._ignore, *unread])
            yield (
                f'it changed {names} in "{self._store}", which nothing checks: add evidence or an invariant'
                f" that does, or the line system.{system}.ignore = {line}"
            )


class _Schema:
    """The views and functions of a store's setup, through which a query reads other tables."""

    def __init__(self, store: StoreSpec) -> None:
        self._engine, self._dialect = store.engine, DIALECTS[store.engine]
        self._definitions: dict[str, str] = {}
        for statement in store.setup:
            if _MAY_DEFINE.search(statement.sql):
                text = outline(statement.sql, self._dialect).replace("'", "NULL")
                if found := _DEFINITION.match(text):
                    self._definitions[found[1].lower()] = text

    def read_by(self, sql: str) -> set[str]:
        return {table for reads in self._reads(sql) for table in reads.all}

    def subtracted_by(self, sql: str) -> set[str]:
        names = {name for reads in self._reads(sql) for name in reads.subtracted}
        return names.union(*(self.read_by(self._definitions.get(name, "")) for name in names))

    def _reads(self, sql: str) -> list[Reads]:
        """Of the query, and of each definition that it uses."""
        texts = [sql]
        for text in texts:
            used = (self._definitions.get(token.name) for token in tokens(text, self._dialect))
            texts += set(filter(None, used)).difference(texts)
        return [tables_read(text, self._engine) for text in texts]


def _bare(table: str) -> str:
    return table.lower().rpartition(".")[2]


def _of_bystanders_alone(workload: Workload, store: str) -> set[str]:
    """The tables that bystanders change, and no other step does. The service is not asked for those steps."""
    changed: dict[bool, set[str]] = {True: set(), False: set()}
    for kind in workload.kinds:
        for step in kind.transaction.all_steps:
            if step.store == store:
                changed[kind.bystander] |= _changed_by(step, workload.stores[store].engine)
    return changed[True] - changed[False]


def _sql_of(step: Step) -> str:
    actions = filter(None, (step.do, step.undo, step.confirm))
    return ";\n".join("NULL".join(statement.texts) for action in actions for statement in action.statements)


def _changed_by(step: Step, engine: Engine) -> set[str]:
    """Tables, and the routines that it calls."""
    storage = ENGINES[engine].storage
    meanings = storage.wire.meanings(_sql_of(step)) if storage and storage.wire else []
    return {name for meaning in meanings if meaning.may_write for name in meaning.names}


def _reads_data(step: Step, engine: Engine) -> bool:
    if step.do.program:
        return "redis." in step.do.program.source
    return bool(tables_read(_sql_of(step), engine).all)
