"""What a statement can do to its store, told from its tokens. Where they do not tell, it may write."""

from collections.abc import Sequence
from itertools import pairwise

from workloads.sql_scan import Token

WRITING_VERBS = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"})

_READING_VERBS = frozenset({"SELECT", "WITH", "SHOW", "VALUES", "TABLE", "(", "SET", "SAVEPOINT", "RELEASE"})
_LOCKING_CLAUSES = {("FOR", "UPDATE"), ("FOR", "SHARE"), ("FOR", "NO"), ("FOR", "KEY"), ("SHARE", "MODE")}
_SYNTAX = """
    AGAINST ALL AND ANY ARRAY AS BETWEEN BY CASE CUBE DISTINCT ELSE EXCEPT EXISTS FILTER FROM GROUP HAVING
    ILIKE IN INDEX INTERSECT INTERVAL JOIN LATERAL LIKE LIMIT MATCH MATERIALIZED NOT OFFSET ON OR OVER
    PARTITION ROLLUP ROW SELECT SETS SOME THEN UNION USING VALUES WHEN WHERE ZONE"""
_PURE_FUNCTIONS = """
    ABS AGE ARRAY_AGG ARRAY_LENGTH ARRAY_TO_STRING AVG BIN_TO_UUID BOOL_AND BOOL_OR CARDINALITY CAST CEIL
    CEILING CHAR CHAR_LENGTH CLOCK_TIMESTAMP COALESCE CONCAT CONCAT_WS CONVERT COUNT CRC32 CURDATE
    CURRENT_SETTING CURRENT_TIMESTAMP DATE DATEDIFF DATE_ADD DATE_FORMAT DATE_PART DATE_SUB DATE_TRUNC DECIMAL
    DECODE DENSE_RANK ENCODE EXP EXTRACT FLOOR FORMAT FROM_UNIXTIME GENERATE_SERIES GEN_RANDOM_UUID GREATEST
    GROUP_CONCAT HEX IF IFNULL JSONB_AGG JSONB_ARRAY_ELEMENTS JSONB_ARRAY_ELEMENTS_TEXT JSONB_ARRAY_LENGTH
    JSONB_BUILD_OBJECT JSONB_TO_RECORDSET JSON_AGG JSON_ARRAY JSON_ARRAYAGG JSON_ARRAY_ELEMENTS
    JSON_BUILD_OBJECT JSON_EXTRACT JSON_LENGTH JSON_OBJECT JSON_TABLE JSON_TO_RECORDSET JSON_UNQUOTE LAG
    LAST_INSERT_ID LEAD LEAST LEFT LENGTH LN LOG LOWER LPAD MAX MD5 MIN MOD NOW NULLIF NUMERIC PG_SLEEP
    POSITION POW POWER RAND RANDOM RANK REPEAT REPLACE RIGHT ROUND ROW_COUNT ROW_NUMBER RPAD SIGN SLEEP
    SPLIT_PART SQRT STRING_AGG STRING_TO_ARRAY SUBSTR SUBSTRING SUM TIMESTAMPDIFF TO_CHAR TO_JSON TO_JSONB
    TO_TIMESTAMP TRIM TRUNC TRUNCATE UNHEX UNIX_TIMESTAMP UNNEST UPPER UUID UUID_TO_BIN VARCHAR"""
_HARMLESS_BEFORE_BRACKET = frozenset(f"{_SYNTAX} {_PURE_FUNCTIONS}".split())


def surely_writes(found: Sequence[Token]) -> bool:
    """Whether it is an INSERT, UPDATE, DELETE, MERGE or REPLACE, or has one in its WITH."""
    words = [token.keyword for token in found]
    if words[0] in WRITING_VERBS:
        return True
    return (
        words[0] == "WITH"
        and any(
            before in ("(", ")") and word in WRITING_VERBS and after != "("  # not the function replace()
            for before, word, after in zip(words, words[1:], words[2:], strict=False)
        )
    )


def may_write(found: Sequence[Token]) -> bool:
    """False only for a statement that reads, and calls no function but the engines' own pure ones."""
    words = [token.keyword for token in found]
    if words[0] == "ROLLBACK":  # to a savepoint
        return False
    if words[0] not in _READING_VERBS or surely_writes(found):
        return True
    fills_table = any(
        word == "INTO" and not after.text.startswith("@")
        for word, after in zip(words, found[1:], strict=False)
    )
    return fills_table or any(_calls_unknown_function(found, n) for n in range(1, len(found) - 1))


def has_locking_clause(found: Sequence[Token]) -> bool:
    words = [token.keyword for token in found]
    return not _LOCKING_CLAUSES.isdisjoint(pairwise(words))


def _calls_unknown_function(found: Sequence[Token], n: int) -> bool:
    if not found[n].name or found[n + 1].text != "(":
        return False
    before = found[n - 1].keyword
    if before in ("AS", "::", "WITH", "RECURSIVE"):  # a type, or a table's name with its columns
        return False
    return before == "." or found[n].keyword not in _HARMLESS_BEFORE_BRACKET
