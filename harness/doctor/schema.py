"""What a store's catalogue shows, after its setup, that would make a comparison untrue."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from coordinators.model import Action, Engine, Step, Verb
from harness.doctor.reach import NAMED, WRITES, Link, Reach, by_use, reach, word
from harness.engines.engine import StoreDatabase
from harness.engines.findings import Finding, Level
from workloads.dialects import DIALECTS
from workloads.model import Kind, Workload
from workloads.sql_scan import outline

# Each row: a table, the name to alter it by, and what it is.
_UNSAFE_TABLES = {
    "postgres": """
        SELECT relname, oid::regclass::text, CASE relkind WHEN 'f' THEN 'foreign' ELSE 'unlogged' END
        FROM pg_class WHERE relkind = 'f' OR relkind = 'r' AND relpersistence = 'u' ORDER BY 2""",
    "mysql": """
        SELECT table_name, concat('`', replace(table_name, '`', '``'), '`'), engine
        FROM information_schema.tables
        WHERE table_schema = database() AND table_type = 'BASE TABLE' AND engine <> 'InnoDB' ORDER BY 1""",
}
_FLAWS = {
    "unlogged": ("is unlogged, so a crash empties it", "ALTER TABLE {} SET LOGGED;"),
    "foreign": (
        "is a foreign table, so its writes are outside the store's transaction",
        "DROP FOREIGN TABLE {}; and create a plain table in its place,",
    ),
}
_OTHER_ENGINE = (
    "has ENGINE={}, so a rollback does not undo its writes, and a crash can lose them",
    "ALTER TABLE {} ENGINE=InnoDB;",
)
_KEYLESS_TABLES = {
    "mysql": """
        SELECT table_name, concat('`', replace(table_name, '`', '``'), '`') FROM information_schema.tables
        WHERE table_schema = database() AND table_type = 'BASE TABLE' AND table_name NOT IN (
            SELECT table_name FROM information_schema.statistics
            WHERE table_schema = database() AND non_unique = 0
            GROUP BY table_name, index_name HAVING max(nullable) = ''
        ) ORDER BY 1"""
}
_BYPASSED_POLICIES = """
    SELECT relname, oid::regclass::text FROM pg_class
    WHERE relrowsecurity AND NOT row_security_active(oid) ORDER BY 2"""

# Each row: a name, the ways of using it that run some code, that code, and a label for it.
_POSTGRES_CODE = """
    SELECT proname::text, 'NAMED', pg_get_functiondef(p.oid), 'function ' || p.oid::regproc
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND prokind IN ('f', 'p') AND lanname NOT IN ('c', 'internal')
    UNION ALL
    SELECT relname, concat_ws(' ', CASE WHEN tgtype & 4 > 0 THEN 'INSERT' END,
            CASE WHEN tgtype & 40 > 0 THEN 'DELETE' END, CASE WHEN tgtype & 16 > 0 THEN 'UPDATE' END),
        tgfoid::regproc::text, format('trigger %I on %I', tgname, relname)
    FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
    UNION ALL
    SELECT relname, (ARRAY['NAMED', 'UPDATE', 'INSERT', 'DELETE'])[ev_type::text::int],
        substring(pg_get_ruledef(r.oid) FROM ' DO (.*)'), format('rule %I on %I', rulename, relname)
    FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class WHERE r.oid >= 16384 AND relkind <> 'm'
    UNION ALL
    SELECT relname, 'INSERT', pg_get_expr(adbin, adrelid), format('a default of %I', relname)
    FROM pg_attrdef JOIN pg_class c ON c.oid = adrelid"""
_MYSQL_CODE = (
    """SELECT routine_name, 'NAMED', routine_definition, concat('routine ', routine_name)
    FROM information_schema.routines WHERE routine_schema = database()""",
    """SELECT event_object_table, event_manipulation, action_statement, concat('trigger ', trigger_name)
    FROM information_schema.triggers WHERE trigger_schema = database()""",
    """SELECT table_name, 'NAMED', view_definition, concat('view ', table_name)
    FROM information_schema.views WHERE table_schema = database()""",
)
# Each row: a table or view, and a table that a write to it may also write.
_PASSES_WRITES = {
    "postgres": """
        SELECT a.relname, b.relname FROM (
            SELECT inhparent, inhrelid FROM pg_inherits
            UNION SELECT ev_class, refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid
                WHERE classid = 'pg_rewrite'::regclass AND ev_type = '1' AND r.oid >= 16384
        ) pair (one, other) JOIN pg_class a ON a.oid = one JOIN pg_class b ON b.oid = other""",
    "mysql": """
        SELECT view_name, table_name FROM information_schema.view_table_usage
        WHERE view_schema = database()""",
}
_CASCADES = """
    SELECT relname, CASE WHEN confdeltype IN ('c', 'n', 'd') THEN 'DELETE ' ELSE '' END
        || CASE WHEN confupdtype IN ('c', 'n', 'd') THEN 'UPDATE' ELSE '' END,
        format('DELETE FROM %1$s; UPDATE %1$s SET ', conrelid::regclass), format('foreign key %I', conname)
    FROM pg_constraint JOIN pg_class c ON c.oid = confrelid"""
_CODE_QUERIES = {"postgres": (_POSTGRES_CODE, _CASCADES), "mysql": _MYSQL_CODE}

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
    links, where = await _links(store), f"{workload.source}: store.{name}"
    kinds = [kind for kind in workload.kinds if kind.weight > 0]
    steps = [step for kind in kinds for step in kind.transaction.all_steps if step.store == name]
    reached = [(step, _reach(map(step.action, Verb), engine, links)) for step in steps]
    findings = list(_unsafe_tables(await store.query(_UNSAFE_TABLES[engine]), reached, where))
    if engine == "postgres":
        findings += _bypassed_policies(await store.query(_BYPASSED_POLICIES), reached, where)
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
    if engine not in _KEYLESS_TABLES:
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
        for table, quoted in await store.query(_KEYLESS_TABLES[engine])
        if (word(table), "UPDATE") in uses or (word(table), "DELETE") in uses
    ]


async def _links(store: StoreDatabase) -> Links:
    engine = store.place.store.engine
    links = [
        Link(name, ways.split(), outline(code or "", DIALECTS[engine]), label)
        for sql in _CODE_QUERIES[engine]
        for name, ways, code, label in await store.query(sql)
    ]
    for one, other in await store.query(_PASSES_WRITES[engine]):
        links += [Link(one, [way], f"{way} {word(other)} SET ", "") for way in WRITES]
        links.append(Link(one, [NAMED], word(other), ""))
    return by_use(links)


def _reach(actions: Iterable[Action | None], engine: Engine, links: Links) -> Reach:
    dialect = DIALECTS[engine]
    statements = (statement for action in actions if action for statement in action.statements)
    return reach((outline(" NULL ".join(statement.texts), dialect) for statement in statements), links)


def _unsafe_tables(
    tables: Iterable[Sequence[str]], reached: Sequence[tuple[Step, Reach]], where: str
) -> Iterator[Finding]:
    unwritten: dict[str, list[str]] = {}
    for table, quoted, kind in tables:
        flaw, fix = _FLAWS.get(kind, _OTHER_ENGINE)
        if writer := next((step for step, found in reached if found.writes(table)), None):
            text = f'{where}: table {quoted} {flaw.format(kind)}; step "{writer.name}" writes to it'
            yield Finding(Level.MISTAKE, text, f"{fix.format(quoted)} in the store's more_setup")
        else:
            unwritten.setdefault(kind, []).append(quoted)
    for kind, (first, *more) in unwritten.items():
        flaw, fix = _FLAWS.get(kind, _OTHER_ENGINE)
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
