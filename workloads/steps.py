"""Compiling one transaction's steps, and holding them to the pivot rule."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from string import Formatter
from typing import Any

from coordinators.engines import traits
from coordinators.model import Action, ForEach, Statement, Step, Transaction, Verb
from workloads.dialects import DIALECTS, Dialect
from workloads.latency import read_latency
from workloads.model import EVIDENCE_KEYS, Kind, StoreSpec
from workloads.programs import FUNCTION, Modules, compile_lua
from workloads.reading import Table, find, shown, whole
from workloads.sql_compile import Scope, check_savepoints, compile_query, compile_sql
from workloads.sql_scan import SqlError
from workloads.witness import redis_witness, witness

MAX_STEPS = 100
MAX_STATEMENTS = 1000
MAX_SQL_LENGTH = 1_000_000
MAX_ROWS = 1_000_000_000
MAX_WEIGHT = 1_000_000

_KEYS = (
    *("name", "store", "do", "rows", "undo", "undo_rows", "confirm", "confirm_rows"),
    *("when", "delay", "timeout", "after_commit", "key", "for_each", *EVIDENCE_KEYS.values()),
)
_IGNORING_UPSERT = re.compile(
    r"\s*INSERT\s+(?:\w+\s+)?IGNORE\b.*\bON\s+DUPLICATE\b", re.IGNORECASE | re.DOTALL
)
_ROWS_KEYS = {Verb.DO: "rows", Verb.UNDO: "undo_rows", Verb.CONFIRM: "confirm_rows"}


def read_kind(
    table: Table,
    index: int,
    name: str,
    stores: Mapping[str, StoreSpec],
    params: Mapping[str, Mapping[str, Any]],
    modules: Modules,
) -> Kind:
    named = table.named_tables("step", MAX_STEPS)
    tables = [step.only(_KEYS) for step in named.values()]
    count = _count_before_follow_ups(table, tables)
    bystander = table.flag("bystander")
    if bystander:
        _check_bystander(tables, stores)
    else:
        _check_pivot(tables[:count])
    drawn = [*params, "op_id"]
    lists = {name: Scope(frozenset(param["each"])) for name, param in params.items() if "each" in param}
    steps = _Compiler(index, stores, modules, lists).steps(tables, count, Scope(frozenset(drawn)))
    decimals = frozenset(name for name, param in params.items() if "decimals" in param)
    of_items = {name for scope in lists.values() for name in scope.names}
    return Kind(
        Transaction(index, name, steps[:count], steps[count:], decimals),
        weight=table.number("weight", 0, MAX_WEIGHT, 1),
        bystander=bystander,
        keys={n: read_key(step, drawn, of_items) for n, step in enumerate(tables) if "key" in step},
        evidence={
            (n, verb): query
            for n, step in enumerate(tables)
            for verb, query in _read_evidence(step, stores[steps[n].store]).items()
        },
        given=frozenset() if all("do" in step for step in tables) else frozenset(params),
    )


def _read_evidence(step: Table, store: StoreSpec) -> dict[Verb, str]:
    given = {verb: key for verb, key in EVIDENCE_KEYS.items() if key in step}
    for verb, key in given.items():
        if Verb.DO not in given:
            raise step.error(key, "needs evidence beside it")
        if "do" in step and verb not in step:
            raise step.error(key, f"this step has no {verb}")
    return {verb: read_query(step, key, store, key) for verb, key in given.items()}


def read_query(table: Table, key: str, store: StoreSpec, what: str) -> str:
    """One that only reads, and has no parameters."""
    try:
        if traits(store.engine).language == "lua":
            return compile_lua(table.text(key), Scope(), only_read=True)[0].source
        return compile_query(table.text(key), DIALECTS[store.engine], what)
    except SqlError as error:
        raise table.error(key, str(error)) from None


def _forbid(step: Table, keys: Collection[str], reason: str) -> None:
    for key in keys:
        if step.values.get(key, False) is not False:
            raise step.error(key, reason)


def _count_before_follow_ups(transaction: Table, steps: list[Table]) -> int:
    count = next((n for n, step in enumerate(steps) if step.flag("after_commit")), len(steps))
    if count == 0:
        raise transaction.error("step", "needs at least one step, ahead of any after_commit step")
    for step in steps[count:]:
        if not step.flag("after_commit"):
            raise step.error("", "follows an after_commit step; those come last")
        reason = "an after_commit step runs once the outcome is final, and is retried until it succeeds"
        _forbid(step, ("undo", "undo_rows", "rows", "confirm"), reason)
    return count


def _check_pivot(steps: list[Table]) -> None:
    pivot = next((n for n, step in enumerate(steps) if "undo" not in step), len(steps))
    for step in steps[pivot + 1 :]:
        name = shown(steps[pivot].name("name"))
        reason = (
            f"this step follows {name}, which has no undo and so is the pivot: once that commits, later steps"
            f" can be neither refused nor undone. Move {name} later, or give it an undo"
            " (undo = [] if there is nothing to undo)"
        )
        _forbid(step, ("undo", "rows"), reason)


def _check_bystander(steps: list[Table], stores: Collection[str]) -> None:
    first = steps[0].choice("store", stores)
    for step in steps:
        if step.choice("store", stores) != first:
            raise step.error("store", f"a bystander has one store, and this one began in {shown(first)}")
        reason = "a bystander goes straight to its store, with no protocol to run this"
        _forbid(step, ("undo", "confirm", "after_commit", "evidence"), reason)


def read_key(step: Table, drawn: Collection[str], of_items: Collection[str] = ()) -> str:
    try:
        parts = list(Formatter().parse(step.name("key")))
    except ValueError:
        parts = None
    if parts is None or any(spec or conversion for _, _, spec, conversion in parts):
        raise step.wrong("key", 'text with plain parameter names in braces, such as "stock/{product}"')
    for _, name, _, _ in parts:
        if name and find(name, of_items):
            cause = f"{name} differs from item to item, and a step has one key; use another name, or no key"
            raise step.error("key", cause)
    return "".join(
        text.replace("{", "{{").replace("}", "}}")
        + ("" if name is None else f"{{{step.match('key', name, drawn, 'parameter')}}}")
        for text, name, _, _ in parts
    )


class _Compiler:
    def __init__(
        self, kind: int, stores: Mapping[str, StoreSpec], modules: Modules, lists: Mapping[str, Scope]
    ) -> None:
        self._kind = kind
        self._lists = dict(lists)  # what an item of each has, with the columns returned for it so far
        self._modules = modules
        self._stores = stores

    def steps(self, tables: list[Table], count: int, scope: Scope) -> tuple[Step, ...]:
        """An undo sees what the steps up to its own return; confirms and follow-ups see what all do.

        What is returned for an item is seen only for that item, in the same step and later ones.
        """
        steps, afters = [], []
        for index, table in enumerate(tables):
            each = self._list(table)
            step, after = self._step(table, index, scope | self._lists[each] if each else scope)
            steps.append(step)
            afters.append(after)
            if index < count and each:
                self._lists[each] = after
            elif index < count:
                scope = after
        return tuple(
            replace(step, confirm=self._action(table, step.index, Verb.CONFIRM, scope | after)[0])
            if "confirm" in table
            else step
            for step, table, after in zip(steps, tables, afters, strict=True)
        )

    def _list(self, table: Table) -> str | None:
        if "for_each" not in table:
            return None
        if not self._lists:
            raise table.error("for_each", "needs a list in [params]: { each = { ... }, count = [1, 5] }")
        return table.match("for_each", table.text("for_each").strip().removeprefix(":"), self._lists, "list")

    def _step(self, table: Table, index: int, scope: Scope) -> tuple[Step, Scope]:
        if "undo_rows" in table and not table.values.get("undo"):
            raise table.error("undo_rows", "needs an undo")
        if "confirm_rows" in table and "confirm" not in table:
            raise table.error("confirm_rows", "needs a confirm")
        do, scope = self._action(table, index, Verb.DO, scope)
        delay = read_latency(table, "delay")
        store = self._stores[table.choice("store", self._stores)]
        api = store.api
        step = Step(
            index,
            table.name("name"),
            store.name,
            do,
            undo=self._action(table, index, Verb.UNDO, scope)[0] if "undo" in table else None,
            delay_s=delay.longest_s,
            delay_percentiles_s=(delay.p50_s, delay.p99_s) if delay.p50_s < delay.p99_s else None,
            timeout_s=table.duration_s("timeout") if "timeout" in table else None,
            api=api is not None,
            latency_s=api.latency.longest_s if api else 0.0,
            isolation=store.isolation,
        )
        return step, scope

    def _action(self, table: Table, index: int, verb: Verb, scope: Scope) -> tuple[Action, Scope]:
        store = self._stores[table.choice("store", self._stores)]
        if verb is Verb.DO and "do" not in table and "evidence" in table and not store.api:
            _forbid(table, ("undo", "confirm", "rows", "for_each"), "needs a do beside it")
            return Action(witness(self._kind, index, verb), ()), scope
        engine, scripts = store.engine, table.texts(verb)
        if sum(map(len, scripts)) > MAX_SQL_LENGTH:
            raise table.error(verb, f"is longer than the limit of {MAX_SQL_LENGTH:,} characters")
        if traits(engine).language == "lua":
            return self._redis_action(table, index, verb, scope)
        statements: list[Statement] = []
        for script in scripts:
            if FUNCTION.fullmatch(script):
                raise table.error(verb, "only a step on Redis can be a Python function")
            try:
                more, scope = compile_sql(script, DIALECTS[engine], scope)
            except SqlError as error:
                hint = "" if "for_each" in table else self._item_hint(script, DIALECTS[engine], scope)
                raise table.error(verb, f"{error}{hint}") from None
            statements += more
        if len(statements) > MAX_STATEMENTS:
            raise table.error(verb, f"has {len(statements):,} statements; the limit is {MAX_STATEMENTS:,}")
        try:
            check_savepoints(statements, DIALECTS[engine])
        except SqlError as error:
            raise table.error(verb, str(error)) from None
        if not statements and (scripts or verb is not Verb.UNDO):
            hint = "; write undo = [] if there is nothing to undo" if verb is Verb.UNDO else ""
            raise table.error(verb, f"has no statement{hint}")
        rows_key = _ROWS_KEYS[verb]
        rows = table.value(rows_key, whole(0, MAX_ROWS)) if rows_key in table else None
        if rows is not None and statements and _IGNORING_UPSERT.match("?".join(statements[0].texts)):
            cause = (
                "MySQL counts a row that an INSERT IGNORE failed to update; take IGNORE out of that statement"
            )
            raise table.error(rows_key, cause)
        for_each = ForEach(each, index) if (each := self._list(table)) else None
        return Action(witness(self._kind, index, verb), tuple(statements), rows, for_each=for_each), scope

    def _item_hint(self, script: str, dialect: Dialect, scope: Scope) -> str:
        """If all that is wrong with the script is that it uses an item's names."""
        for name, item in self._lists.items():
            with suppress(SqlError):
                compile_sql(script, dialect, scope | item)
                return f' (the items of {name} have it, in a step with for_each = "{name}")'
        return ""

    def _redis_action(self, table: Table, index: int, verb: Verb, scope: Scope) -> tuple[Action, Scope]:
        _forbid(table, _ROWS_KEYS.values(), "Redis matches no rows; call refuse(reason) in the step")
        reason = "Redis cannot roll back the earlier items; loop over cjson.decode(params.LIST) in the script"
        _forbid(table, ("for_each",), reason)
        witnessed = Action(redis_witness(self._kind, index, verb), ())
        scripts = table.texts(verb)
        if not scripts and verb is Verb.UNDO:
            return witnessed, scope
        if len(scripts) != 1 or not scripts[0].strip():
            raise table.error(verb, "must be one Lua script, or one module:function")
        try:
            if function := FUNCTION.fullmatch(scripts[0]):
                program, scope = self._modules.compile(function[1], function[2], scope)
            else:
                program, scope = compile_lua(scripts[0], scope)
        except SqlError as error:
            raise table.error(verb, str(error)) from None
        return replace(witnessed, program=program), scope
