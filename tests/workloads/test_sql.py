import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workloads.dialects import DIALECTS
from workloads.sql_compile import Scope, compile_query, compile_sql
from workloads.sql_guard import setup_statements
from workloads.sql_scan import SqlError, split

PG, MY = DIALECTS["postgres"], DIALECTS["mysql"]
SEEDED = settings(max_examples=150)
PIECES = [*";:'\"`\\$#%()\n é", "--", "/*", "*/", "$$", ":a", "::", "USE x", "E", "BEGIN", "END"]
TRICKY = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def quoted(text, quote, backslashes=False):
    return quote + (text.replace("\\", "\\\\") if backslashes else text).replace(quote, quote * 2) + quote


LITERALS = {
    PG: [
        lambda text: quoted(text, "'"),
        lambda text: "E" + quoted(text, "'", backslashes=True),
        lambda text: quoted(text, '"'),
        lambda text: f"$tag${text}$tag$",
    ],
    MY: [
        lambda text: quoted(text, "'", backslashes=True),
        lambda text: quoted(text, '"', backslashes=True),
        lambda text: quoted(text, "`"),
    ],
}


@SEEDED
@given(st.sampled_from([PG, MY]), st.lists(st.tuples(TRICKY, st.integers(0, 11), TRICKY), min_size=1))
def test_nothing_in_a_literal_or_comment_is_a_parameter_or_an_end(dialect, parts):
    literals = [LITERALS[dialect][form % len(LITERALS[dialect])](text) for text, form, _ in parts]
    script = "".join(
        f"-- {note.replace(chr(10), '')}\n/* {note.replace('*', '')} */ SELECT {literal}, :a;\n"
        for literal, (_, _, note) in zip(literals, parts, strict=True)
    )
    statements, _ = compile_sql(script, dialect, Scope(frozenset("a")))
    assert [(s.texts, s.names) for s in statements] == [((f"SELECT {x}, ", ""), ("a",)) for x in literals]


@SEEDED
@given(
    st.sampled_from([PG, MY]),
    st.lists(st.sampled_from([*PIECES, "SELECT ", "WITH ", "CREATE FUNCTION f ", "DO ", "[", "delimiter "])),
)
def test_any_text_is_compiled_or_refused_at_one_of_its_lines(dialect, pieces):
    script = "".join(pieces)
    for read in (setup_statements, compile_query):
        try:
            read(script, dialect)
        except SqlError as error:
            assert 1 <= error.line <= script.count("\n") + 1


@pytest.mark.parametrize(
    ("dialect", "sql", "names"),
    [
        (PG, "SELECT :a::int, x::text, '10:30', 7 % :B", ("a", "b")),
        (PG, "SELECT list[1:n], list[i:n], list[:a], list[:a : :b] FROM t", ("a", "a", "b")),
        (PG, "SELECT /* outer /* :x */ :y */ :a # 1", ("a",)),
        (PG, "SELECT f(n := :a), json_object('k':n) LIMIT :b", ("a", "b")),
        (PG, "SELECT doc ? 'k', doc @? '$.a', n %s, (n) % (2), a$1, '$1' FROM t WHERE n = :a", ("a",)),
        (PG, "UPDATE t SET größe=:größe WHERE id IN(:a,:b)", ("größe", "a", "b")),
        (MY, "SELECT @n := :a, 5--:b # :x", ("a", "b")),
    ],
)
def test_parameters(dialect, sql, names):
    [statement], _ = compile_sql(sql, dialect, Scope(frozenset(["a", "b", "größe"])))
    assert statement.names == names


@pytest.mark.parametrize(
    "first",
    [
        "SELECT t.Price FROM t",
        "SELECT a + 1 AS price, b FROM t",
        "SELECT price::int FROM t FOR UPDATE",
        "WITH x AS (SELECT 1 AS n) UPDATE t SET a = 1 RETURNING price",
        "INSERT INTO t VALUES (1) RETURNING *",
    ],
)
def test_a_returned_column_is_a_parameter_afterwards(first):
    statements, _ = compile_sql(f"{first}; DELETE FROM t WHERE a = :price", PG, Scope())
    assert [(s.returns, s.names) for s in statements] == [(True, ()), (False, ("price",))]


def test_statements_keep_their_lines_and_copy_rows():
    script = "\\restrict k\n\nCOPY t FROM stdin;\n1\t';--\n\\.\n-- end\nSELECT\n1"
    found = [(s.line, s.sql, s.copy_data) for s in split(script, PG)]
    assert found == [(1, "\\restrict k", None), (3, "COPY t FROM stdin", "1\t';--\n"), (7, "SELECT\n1", None)]


@pytest.mark.parametrize(
    ("dialect", "sql", "cause"),
    [
        (PG, "\\connect shop", "database"),
        (PG, "\\c shop", "database"),
        (PG, "\\i other.sql", "psql command"),
        (PG, "drop /* the old one */ database shop", "database"),
        (PG, "ALTER SYSTEM SET fsync = off", "whole server"),
        (PG, "DO $$ BEGIN CREATE ROLE app; END $$", "whole server"),
        (PG, "DO $$ BEGIN EXECUTE 'ALTER ROLE app NOLOGIN'; END $$", "whole server"),
        (PG, "COPY t FROM '/tmp/rows.csv'", "outside"),
        (PG, "CREATE TABLE indoubt_inbox (n int)", "reserved"),
        (PG, "SELECT 'open", "never closed"),
        (PG, "DELETE FROM t\0 WHERE n = 1", "NUL"),
        (PG, "COPY t FROM stdin;\n1\n", "rows of COPY"),
        (MY, "use `shop`", "database"),
        (MY, "/*!40000 DROP DATABASE IF EXISTS `shop`*/", "database"),
        (MY, "CREATE SCHEMA shop", "database"),
        (MY, "DROP TABLE IF EXISTS `shop`.`account`", "names the database shop"),
        (MY, "DROP TABLE shop, shop.account", "names the database shop"),
        (MY, "DELETE FROM shop.shop", "names the database shop"),
        (MY, "UPDATE IGNORE shop.shop SET shop = 1", "names the database shop"),
        (MY, "INSERT shop.account (shop) VALUES (1)", "names the database shop"),
        (MY, "RENAME TABLE shop TO shop.account", "names the database shop"),
        (MY, "DROP PROCEDURE shop.shop", "names the database shop"),
        (MY, "SET GLOBAL sync_binlog = 0", "whole server"),
        (MY, "SET @a = 1, @@persist.sync_binlog = 0", "whole server"),
        (MY, f"INSERT INTO t VALUES {'(1), ' * 300}((SELECT n FROM shop.t))", "names the database shop"),
        (MY, "CREATE PROCEDURE p() BEGIN SELECT 1; SELECT 2;", "BEGIN or a bracket is never closed"),
        (MY, "source other.sql", "mysql client"),
    ],
)
def test_a_setup_that_leaves_its_scratch_database_is_refused(dialect, sql, cause):
    with pytest.raises(SqlError, match=cause) as refusal:
        setup_statements(f"SELECT 1;\n{sql}", dialect)
    assert refusal.value.line == 2


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        (PG, 'CREATE TABLE app.role (database text, "grant" int, copy int, use int)'),
        (PG, "INSERT INTO notes VALUES ('DROP DATABASE shop', 'indoubt_x')"),
        (PG, 'CREATE VIEW v AS SELECT CASE WHEN a THEN "grant" ELSE 0 END FROM t'),
        (MY, "UPDATE a JOIN b ON a.id = b.id SET a.n = b.n, b.n = 0"),
        (MY, "UPDATE a, b SET a.n = b.n, b.m = extract(YEAR FROM a.day)"),
        (MY, "INSERT INTO t VALUES (1) AS fresh ON DUPLICATE KEY UPDATE t.n = fresh.n"),
        (MY, "DELETE a FROM account AS a JOIN bin USING (id) WHERE a.id = 1"),
        (MY, "UPDATE t SET global = 1, `use` = 2"),
        (MY, "SELECT CASE WHEN a THEN `kill` ELSE (b) END `grant` FROM t USE INDEX (i)"),
    ],
)
def test_sql_that_only_looks_dangerous_is_kept(dialect, sql):
    assert [statement.sql for statement in setup_statements(sql, dialect)] == [sql]


@pytest.mark.parametrize(
    ("dialect", "sql", "cause"),
    [
        (PG, "BEGIN; UPDATE t SET a = 1; COMMIT", "controls the transaction"),
        (PG, "SET search_path = app", "SET LOCAL"),
        (PG, "UPDATE t SET a = :amont", 'did you mean ":amount"'),
        (PG, "UPDATE t SET a = $1", ":name"),
        (PG, "UPDATE t SET a = a - %(amount)s", ":name"),
        (MY, "INSERT INTO t VALUES (1, %s)", ":name"),
        (MY, "UPDATE t SET a = ?", ":name"),
        (MY, "TRUNCATE t", "DDL"),
        (MY, "XA START 'x'", "controls the transaction"),
    ],
)
def test_what_a_step_cannot_do(dialect, sql, cause):
    with pytest.raises(SqlError, match=re.escape(cause)):
        compile_sql(sql, dialect, Scope(frozenset(["amount"])))


def test_a_refusal_quotes_no_password():
    with pytest.raises(SqlError) as refusal:
        setup_statements("CREATE USER app IDENTIFIED BY 'hunter2'", MY)
    assert "CREATE USER" in str(refusal.value) and "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("dialect", "sql", "writes", "locks"),
    [
        (PG, "SELECT coalesce(sum(n), 0)::numeric(9, 2) FROM t WHERE id IN (1, 2)", False, False),
        (PG, "/* UPDATE */ WITH w (n) AS (SELECT replace('INSERT', 'a', 'b')) SELECT n FROM w", False, False),
        (PG, "SET LOCAL lock_timeout = 5", False, False),
        (PG, "SELECT n FROM t FOR NO KEY UPDATE", False, True),
        (MY, "SELECT CAST(n AS DECIMAL(9, 2)) INTO @n FROM t LOCK IN SHARE MODE", False, True),
        (PG, "SELECT pay(1)", True, True),
        (PG, "SELECT id, pay(id) FROM t", True, True),
        (PG, 'SELECT * FROM t JOIN "sum"(1) ON true', True, True),
        (PG, "SELECT bank.round(1)", True, True),
        (PG, "SELECT n INTO copy FROM t", True, True),
        (PG, "WITH gone AS (DELETE FROM t RETURNING n) SELECT count(*) FROM gone", True, True),
        (MY, "SET @n = pay(1)", True, True),
        (MY, "CALL pay(1)", True, True),
    ],
)
def test_a_statement_may_write_unless_it_plainly_reads(dialect, sql, writes, locks):
    (statement,), _ = compile_sql(sql, dialect, Scope())
    assert (statement.writes, statement.locks) == (writes, locks)
