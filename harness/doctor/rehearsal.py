"""Runs a workload's actions one at a time, in databases that no trial uses.

Each kind of operation is taken part of the way and undone, and then all the way. A draw that a rule
refuses is replaced by the next. What no draw reaches is still shown to its server, for its spelling.
"""

import asyncio
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from coordinators.model import (
    Action,
    Failed,
    Invalid,
    Operation,
    Params,
    Refused,
    Step,
    Unknown,
    Verb,
    now_ms,
)
from coordinators.stores.connection import ENDS_TRANSACTION, Lost
from coordinators.stores.inbox import Store, Write
from coordinators.stores.items import items
from coordinators.stores.values import Rounded
from harness.analysis.wording import counted
from harness.doctor import casts, procedures
from harness.engines.findings import Finding, Level
from harness.engines.invariants import Invariants
from harness.engines.step_evidence import StepEvidence
from workloads.model import EVIDENCE_KEYS, Kind, Workload
from workloads.replay.loader import odd_operations
from workloads.schedule import Draw

TRIES = 30  # refusals of one kind before it is given up
FAILURES = 20  # transient ones in a row, before an action is given up
THOROUGH_ROUNDS = 3
PATIENCE_S = 60.0  # for one action, unless clients would wait longer
WHOLE = 0  # as a goal; any other is a number of steps to run and undo

# Bad syntax, or no such table, column or function. Other errors may come from a NULL that we made up.
_MISSPELT = re.compile(r"\((SQLSTATE 42(601|P01|703|702|883)|error (1064|1146|1054|1052|1305))\)$")
_AT_OUR_NULL = re.compile(r"""near ["']NULL""")


class Broken(Exception):
    """The stores are no longer as the workload means them to be."""


class KeepsFailing(Refused):
    """An action fails every time for this operation, so the next draw is tried."""


class Mistake(Exception):
    """A mistake in SQL whose fix is known."""


class Rehearsal:
    """Raises Invalid for other mistakes in SQL. Any `invariants` and `evidence` are judged as it goes."""

    def __init__(
        self,
        workload: Workload,
        seed: int,
        reply_timeout_s: float,
        stores: Mapping[str, Store],
        invariants: Invariants | None = None,
        evidence: StepEvidence | None = None,
    ) -> None:
        self.kinds = [kind for kind in workload.kinds if kind.weight > 0 and not kind.steps_without_do]
        self._source = workload.source
        self._patience_s = max(PATIENCE_S, reply_timeout_s)
        self._specs = workload.stores
        self._stores = stores
        self._invariants = invariants
        self._evidence = evidence
        self._judges = bool(invariants and workload.invariants)
        self._draws = {
            kind.transaction.index: Draw(
                replace(workload, kinds=(replace(kind, bystander=False),)), seed, "d"
            )
            for kind in self.kinds
        }
        self._odd = [Draw(workload, seed, "odd").at(seq) for seq in odd_operations(workload)]
        self._seqs = itertools.count()
        self._ran: set[tuple[int, int, Verb]] = set()
        self._refusals: dict[int, Counter[str]] = {index: Counter() for index in self._draws}
        self._known: dict[int, Params] = {}  # by kind: a value for each name that has had one
        self._rounded: set[tuple[str, str]] = set()  # steps, each with a FLOAT that it used
        self._failing: dict[str, str] = {}  # by action that kept failing, the last failure

    def draw(self, kind: Kind) -> Params:
        return kind.transaction.typed(self._draws[kind.transaction.index].at(next(self._seqs))[1])

    async def run(self) -> list[Finding]:
        """After a mistake in SQL, `kinds` is empty: nothing more can be tried."""
        steps = [step for kind in self.kinds for step in kind.transaction.all_steps]
        mistakes = [(text, procedures.FIX) for text in procedures.ending(steps, self._specs)]
        if not mistakes:
            try:
                return [*await self._rehearse(), *self._roundings(), *self._failures()]
            except Mistake as mistake:
                mistakes = [mistake.args]
        self.kinds = []
        return [Finding(Level.MISTAKE, f"{self._source}: {text}", fix) for text, fix in mistakes]

    async def _rehearse(self) -> list[Finding]:
        goals = {kind.transaction.index: self._goals(kind) for kind in self.kinds}
        try:
            while any(goals[index] and self._refusals[index].total() < TRIES for index in goals):
                # A kind that has met its goals goes on, since another may need what it leaves.
                for kind in self.kinds:
                    left = goals[kind.transaction.index]
                    if await self._operate(kind, self.draw(kind), left[0] if left else WHOLE) and left:
                        del left[0]
            findings = list(self._findings(goals))
            for index, params in self._odd:
                kind = next(kind for kind in self.kinds if kind.transaction.index == index)
                await self._operate(kind, kind.transaction.typed(params), WHOLE)
        except Broken as broken:
            findings = [Finding(Level.MISTAKE if self._invariants else Level.WARNING, *broken.args)]
        for kind in self.kinds:
            await self._spell_check(kind)
        return findings

    def _goals(self, kind: Kind) -> list[int]:
        undoable = len(list(itertools.takewhile(lambda step: step.undo, kind.transaction.steps)))
        if self._invariants:  # shortest first, so that the first failure names the undo at fault
            return [goal for goal in (*range(1, undoable + 1), WHOLE) for _ in range(THOROUGH_ROUNDS)]
        return [undoable, WHOLE] if undoable else [WHOLE]

    async def _operate(self, kind: Kind, params: Params, goal: int) -> bool:
        """One operation. False if it was refused before its goal."""
        transaction = kind.transaction
        operation, returned = Operation(str(params["op_id"]), transaction, params, now_ms()), list[Params]()
        self._known[transaction.index] = {**self._known.get(transaction.index, {}), **params}
        reached = True
        try:
            for step in transaction.steps[: goal or transaction.pivot + 1]:
                returned.append(await self._apply(operation, returned, step, Verb.DO))
        except Refused as refusal:
            self._refusals[transaction.index][str(refusal)] += 1
            reached = False
        done = transaction.steps[: len(returned)]
        if goal == WHOLE and reached:
            rest = [*transaction.path[len(done) :], *((step, Verb.DO) for step in transaction.follow_ups)]
            when, fix = f'after a whole "{transaction.name}"', "correct the steps, or the invariant"
        elif done:
            rest = [(step, Verb.UNDO) for step in reversed(done)]
            when, fix = (
                f'after step "{done[-1].name}" was undone',
                "make the undo reverse all that do changes",
            )
        else:
            return False
        for step, verb in rest:
            try:
                columns = await self._apply(operation, returned, step, verb)
            except KeepsFailing:
                raise Broken(
                    f'{self._source}: step "{step.name}", {verb}: kept failing where there is no way back',
                    f"make this {verb} succeed when it is tried again",
                ) from None
            except Refused as refusal:
                raise Broken(
                    f'{self._source}: step "{step.name}", {verb}: refused where a saga has no way back'
                    f" ({refusal}), so the operation would be parked",
                    f"make this {verb} succeed whenever the steps before it have",
                ) from None
            if verb is Verb.DO and step.index < len(transaction.steps):
                returned.append(columns)
        for record in await self._invariants.judge(True) if self._invariants else ():
            if not record.holds:
                text = f'{self._source}: invariant "{record.name}" is not restored {when}: {record.detail}'
                raise Broken(text, fix)
        ran = {(step.index, Verb.DO) for step in done} | {(step.index, verb) for step, verb in rest}
        await self._check_evidence(kind, operation.id, ran, when)
        return reached

    async def _check_evidence(self, kind: Kind, op_id: str, ran: set[tuple[int, Verb]], when: str) -> None:
        if not self._evidence:
            return
        found = await self._evidence.read_all()
        for index, verb in kind.evidence:
            due, fix = (index, verb) in ran, f"once for each time that its {verb} has run"
            if verb is Verb.DO and (index, Verb.UNDO) not in kind.evidence:
                due, fix = due and (index, Verb.UNDO) not in ran, "once while the step is in effect"
            if (count := found[kind.transaction.index, index, verb][op_id]) != int(due):
                raise Broken(
                    f'{self._source}: step "{kind.transaction.all_steps[index].name}", {EVIDENCE_KEYS[verb]}:'
                    f" returned the operation's id {counted(count, 'time')} {when}",
                    f"make it return the id {fix}, and not at all otherwise",
                )

    async def _apply(self, operation: Operation, returned: list[Params], step: Step, verb: Verb) -> Params:
        write = Write(verb, operation.at(step, returned), step, verb, step.action(verb))
        columns, index = await self._write(write), operation.transaction.index
        self._ran.add((index, step.index, verb))
        self._known[index] = {**self._known[index], **columns}
        return columns

    async def _write(self, write: Write) -> Params:
        step, spec, params = write.step, self._specs[write.step.store], write.operation.params
        statements = write.action.statements if write.action else ()
        if write.action:
            params = {**params, **next(iter(items(write.action, params)), {})}
        used = {name: params[name] for each in statements for name in each.names if name in params}
        if found := casts.never_equal(spec, statements, used):
            raise Mistake(f'step "{step.name}", {write.verb}: {found[0]}', found[1])
        try:
            async with asyncio.timeout(self._patience_s):
                columns = await self._persist(write)
        except TimeoutError:
            raise Mistake(
                f'step "{step.name}", {write.verb}: did not end in {self._patience_s:g} s',
                "make it end by itself; if it is only slow, raise load.timeout",
            ) from None
        except Invalid as mistake:
            if str(mistake).endswith(ENDS_TRANSACTION):
                raise Mistake(str(mistake), procedures.FIX) from None
            if fix := casts.fix(spec.engine, str(mistake), used):
                raise Mistake(str(mistake), fix) from None
            raise
        except Refused:
            self._note_rounded(write, params)
            raise
        self._note_rounded(write, {**params, **columns})
        return columns

    async def _persist(self, write: Write) -> Params:
        """Apply a write, and again after each transient failure, as a protocol does."""
        for _ in range(FAILURES):
            try:
                return await self._stores[write.step.store].apply(write)
            except (Lost, Unknown):
                raise
            except Failed as failure:
                cause = str(failure)
        self._failing[f'step "{write.step.name}", {write.verb}'] = cause
        raise KeepsFailing(f"{write.step.name}: {cause}")

    def _failures(self) -> Iterator[Finding]:
        for action, cause in self._failing.items():
            yield Finding(
                Level.WARNING,
                f"{self._source}: {action}: failed {FAILURES} times in a row for one operation ({cause})",
                "expect such operations to be aborted or stuck; to refuse one, raise another error",
            )

    def _note_rounded(self, write: Write, params: Params) -> None:
        for statement in write.action.statements if write.action else ():
            names = (name for name in statement.names if isinstance(params.get(name), Rounded))
            self._rounded.update((write.step.name, name) for name in names)

    def _roundings(self) -> Iterator[Finding]:
        for step, name in sorted(self._rounded):
            yield Finding(
                Level.WARNING,
                f'{self._source}: step "{step}" uses :{name}, a MySQL FLOAT. The server sends only six digits'
                " of it, so a longer value will not equal its column",
                f"where it is read, select CAST({name} AS DOUBLE) AS {name}",
            )

    def _findings(self, goals: Mapping[int, list[int]]) -> Iterator[Finding]:
        hopeless = all(goals.values()) and self._invariants
        for kind in self.kinds:
            index, name = kind.transaction.index, kind.label
            if goals[index]:
                [(reason, _)] = self._refusals[index].most_common(1)
                yield Finding(
                    Level.MISTAKE if hopeless else Level.WARNING,
                    f"{self._source}: {name} was refused {TRIES} times before it could finish ({reason})",
                    "give the store a row for each value that [params] draws, in setup or more_setup",
                )
            else:
                held = "; the invariants held after each" if self._judges else ""
                yield Finding(Level.OK, f"{name}: every step and undo ran{held}")

    async def _spell_check(self, kind: Kind) -> None:
        index = kind.transaction.index
        for step, verb in itertools.product(kind.transaction.all_steps, Verb):
            if (action := step.action(verb)) and (index, step.index, verb) not in self._ran:
                alone = (Action(action.witness, (statement,)) for statement in action.statements)
                for part in (replace(action, rows=None), *alone) if action.statements else ():
                    if await self._runs(kind, step, verb, part) and part.statements == action.statements:
                        break

    async def _runs(self, kind: Kind, step: Step, verb: Verb, action: Action) -> bool:
        unknown = dict.fromkeys(name for statement in action.statements for name in statement.names)
        params = {**unknown, **self._known.get(kind.transaction.index, {}), **self.draw(kind)}
        operation = Operation(str(params["op_id"]), kind.transaction, params, now_ms())
        try:
            await self._persist(Write(verb, operation, step, verb, action))
        except Invalid as mistake:
            if str(mistake).endswith(ENDS_TRANSACTION):
                raise Mistake(str(mistake), procedures.FIX) from None
            if _MISSPELT.search(str(mistake)) and not _AT_OUR_NULL.search(str(mistake)):
                raise
            return False
        except Refused:
            return False
        return True
