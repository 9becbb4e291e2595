"""What a store's catalogue shows, after its setup, that would make a comparison untrue."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from coordinators.model import Action, Engine, Step, Verb
from harness.doctor.reach import NAMED, WRITES, Link, Reach, by_use, reach, word
from harness.engines.catalogue import Catalogue
from harness.engines.engine import StoreDatabase
from harness.engines.findings import Finding, Level
from workloads.dialects import DIALECTS
from workloads.model import Kind, Workload
from workloads.sql_scan import outline

_STATEMENT = r"(?:^|(?:;|\b(?:BEGIN|THEN|ELSE|LOOP|INSTEAD|ALSO)|\() )"
_UNPREPARABLE = {
    "NOTIFY": re.compile(rf"\bPG_NOTIFY \(|\bTRIGGERED_CHANGE_NOTIFICATION |{_STATEMENT}NOTIFY (?![,)=:.])"),
    "LISTEN": re.compile(rf"{_STATEMENT}(?:UN)?LISTEN (?![,)=:.])"),
    "a temporary table": re.compile(r"\b(?:CREATE (?:LOCAL |GLOBAL )?|INTO )TEMP(?:ORARY)? (?:TABLE|VIEW) "),
    "a WITH HOLD cursor": re.compile(r"\bCURSOR WITH HOLD "),
}
TO_PREPARE = "remove it, move it to an after_commit step, or leave two-phase commit out of protocols"

Links = Mapping[tuple[str, str], Sequence[Link]]


async def examine_schema(
    store: StoreDatabase, workload: Workload, preparing: Callable[[Kind], tuple[str, ...]]
) -> list[Finding]:
    """`preparing` gives the run's protocols that prepare a kind of operation."""
    name, engine = store.place.store.name, store.place.store.engine
    catalogue, links, where = store.place.catalogue, await _links(store), f"{workload.source}: store.{name}"
    kinds = [kind for kind in workload.kinds if kind.weight > 0]
    steps = [step for kind in kinds for step in kind.transaction.all_steps if step.store == name]
    reached = [(step, _reach(map(step.action, Verb), engine, links)) for step in steps]
    findings = list(_unsafe_tables(await store.query(catalogue.unsafe_tables), catalogue, reached, where))
    if catalogue.bypassed_policies:
        findings += _bypassed_policies(await store.query(catalogue.bypassed_policies), reached, where)
    for kind in (kind for kind in kinds if preparing(kind) and not store.place.store.api):
        for step, verb in (each for each in kind.transaction.path if each[0].store == name):
            found = _reach([step.action(verb)], engine, links)
            findings += _unpreparable(
                found, f'{workload.source}: step "{step.name}", {verb}', preparing(kind)
            )
    return findings


async def keyless_tables(store: StoreDatabase, workload: Workload) -> list[Finding]:
    """The tables whose prepared changes would block the server's standby."""
    name, engine = store.place.store.name, store.place.store.engine
    if not store.place.catalogue.keyless_tables:
        return []
    steps = (step for kind in workload.kinds if kind.weight for step in kind.transaction.all_steps)
    actions = (step.action(verb) for step in steps if step.store == name for verb in Verb)
    uses = _reach(actions, engine, await _links(store)).uses
    return [
        Finding(
            Level.WARNING,
            f"{workload.source}: store.{name}: table {quoted} has no key, so the standby of"
            f" {store.place.server.name} locks every row to find one. A prepared XA branch then blocks the"
            " standby, which can neither catch up nor take over",
            f"ALTER TABLE {quoted} ADD PRIMARY KEY (...); in the store's more_setup",
        )
        for table, quoted in await store.query(store.place.catalogue.keyless_tables)
        if (word(table), "UPDATE") in uses or (word(table), "DELETE") in uses
    ]


async def _links(store: StoreDatabase) -> Links:
    engine = store.place.store.engine
    links = [
        Link(name, ways.split(), outline(code or "", DIALECTS[engine]), label)
        for sql in store.place.catalogue.code
        for name, ways, code, label in await store.query(sql)
    ]
    for one, other in await store.query(store.place.catalogue.passes_writes):
        links += [Link(one, [way], f"{way} {word(other)} SET ", "") for way in WRITES]
        links.append(Link(one, [NAMED], word(other), ""))
    return by_use(links)


def _reach(actions: Iterable[Action | None], engine: Engine, links: Links) -> Reach:
    dialect = DIALECTS[engine]
    statements = (statement for action in actions if action for statement in action.statements)
    return reach((outline(" NULL ".join(statement.texts), dialect) for statement in statements), links)


def _unsafe_tables(
    tables: Iterable[Sequence[str]], catalogue: Catalogue, reached: Sequence[tuple[Step, Reach]], where: str
) -> Iterator[Finding]:
    unwritten: dict[str, list[str]] = {}
    for table, quoted, kind in tables:
        flaw, fix = catalogue.flaws.get(kind) or catalogue.flaws[""]
        if writer := next((step for step, found in reached if found.writes(table)), None):
            text = f'{where}: table {quoted} {flaw.format(kind)}; step "{writer.name}" writes to it'
            yield Finding(Level.MISTAKE, text, f"{fix.format(quoted)} in the store's more_setup")
        else:
            unwritten.setdefault(kind, []).append(quoted)
    for kind, (first, *more) in unwritten.items():
        flaw, fix = catalogue.flaws.get(kind) or catalogue.flaws[""]
        others = f" (so too {', '.join(more)})" if more else ""
        text = f"{where}: table {first} {flaw.format(kind)}{others}; no step was seen to write there"
        yield Finding(Level.WARNING, text, f"{fix.format(first)} in the store's more_setup")


def _bypassed_policies(
    tables: Iterable[Sequence[str]], reached: Sequence[tuple[Step, Reach]], where: str
) -> Iterator[Finding]:
    if used := [quoted for table, quoted in tables if any(found.names(table) for _, found in reached)]:
        yield Finding(
            Level.WARNING,
            f"{where}: the row security policies of {', '.join(used)} filter nothing and cost nothing here,"
            " because the steps run as the owner or a superuser",
            f"ALTER TABLE {used[0]} FORCE ROW LEVEL SECURITY; in the store's more_setup,"
            " and give the URL of an account that is no superuser",
        )


def _unpreparable(found: Reach, where: str, preparing: tuple[str, ...]) -> Iterator[Finding]:
    """Only a warning: the code may be on a branch that no operation takes."""
    for what, pattern in _UNPREPARABLE.items():
        if (path := next((path for shape, path in found.code if pattern.search(shape)), None)) is not None:
            text = (
                f"{where}: can use {what}{f' (through {path})' if path else ''}. The server cannot prepare"
                f" a transaction that did, so the first one ends the trial of {' and '.join(preparing)}"
            )
            yield Finding(Level.WARNING, text, TO_PREPARE, preparing)
