"""All that the loader knows about each engine's SQL, in one table.

The rules are patterns over a statement's outline (`sql_scan.outline`): its tokens in upper case, one
space after each, with every string reduced to a quote mark.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from coordinators.model import Engine

Rules = tuple[tuple[re.Pattern[str], str], ...]  # each pattern with the reason to refuse it


@dataclass(frozen=True, eq=False)
class Dialect:
    # Patterns for the scanner.
    string: str
    quoted_name: str
    line_comment: str
    block_comment: str  # its opening
    live_comment: str  # the brackets of a comment that the server runs
    client_command: str  # a line for the engine's own client, at the start of a statement
    nested_comments: bool
    # Rules.
    refused: Rules  # anywhere
    refused_in_steps: Rules  # in steps and invariants
    ends_transaction: re.Pattern[str]  # in a procedure's body; the first group is the statement's start
    skipped_in_setup: re.Pattern[str]  # what a dump says about the server that it came from
    cut_from_setup: re.Pattern[str] | None  # the same, where it is part of a CREATE statement's text
    reset_session: str | None  # ends a set-up script that has changed session settings
    qualifier_is_database: bool  # in `a.b`, an `a` that is no table or alias is a database
    stops_at_nul: bool = False  # the server reads no more of a statement after that character
    overloads: bool = False  # procedures may share a name


_NEVER = "(?!)"
_START = r"(?:^|(?:[;)]|\b(?:BEGIN|THEN|ELSE|LOOP|DO|REPEAT|EACH ROW)) )"  # also within a routine's body

_WHOLE_ROLLBACK = r"^ROLLBACK (?!(?:WORK |TRANSACTION )?TO )"
_ENDING = r"(?:COMMIT|ROLLBACK) (?:WORK )?(?:AND (?:NO )?CHAIN )?(?:(?:NO )?RELEASE )?(?=;|$)"

_DATABASE = "switches, creates, alters or drops a database; indoubt supplies a scratch database of its own"
_SERVER = "changes the whole server, not just the scratch database"
_OUTSIDE = "reaches outside the scratch database"
_CONTROL = "controls the transaction, which is the protocol's job"
_SESSION = "changes a pooled connection for every later operation"
_PLACEHOLDER = (
    r"^[^;]*?(?:[=(,+-] (?:\?|% [S(]) | \$ \d)",
    "has a driver's placeholder; write each parameter as :name",
)


def _rules(*rules: tuple[str, str]) -> Rules:
    return tuple((re.compile(pattern), reason) for pattern, reason in rules)


_POSTGRES = Dialect(
    string=(
        r"(?<=[eE])(?<![\w$][eE])'(?:[^'\\]++|\\.|'')*+'|(?:(?<![eE])|(?<=[\w$][eE]))'(?:[^']++|'')*+'"
        r"|(?<![\w$])\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
    ),
    quoted_name=r'"(?:[^"]++|"")*+"',
    line_comment=r"--[^\n]*",
    block_comment=r"/\*",
    live_comment=_NEVER,
    client_command=r"\\[^\n]*",
    nested_comments=True,
    refused=_rules(
        (rf"^\\ (?:C|CONNECT) |^USE |{_START}(?:CREATE|ALTER|DROP) DATABASE ", _DATABASE),
        (r"^(?:COMMENT|SECURITY LABEL|GRANT|REVOKE) .*\bON (?:DATABASE|ROLE|TABLESPACE|PARAMETER) ", _SERVER),
        (rf"{_START}(?:ALTER SYSTEM|(?:CREATE|ALTER|DROP) (?:ROLE|USER|GROUP|TABLESPACE)) ", _SERVER),
        (rf"{_START}(?:(?:REASSIGN|DROP) OWNED |(?:GRANT|REVOKE) (?![^;]*\bON ))", _SERVER),
        (r"\bPG_(?:RELOAD_CONF|PROMOTE|(?:TERMINATE|CANCEL)_BACKEND|\w+_REPLICATION_SLOT) \(", _SERVER),
        (r"\b(?:UPDATE|INTO|DELETE FROM) (?:PG_CATALOG \. )?PG_(?:AUTHID|AUTH_MEMBERS|DATABASE) ", _SERVER),
        (rf"{_START}(?:CREATE|ALTER|DROP) (?:SUBSCRIPTION|SERVER) |\b(?:DBLINK\w*|LO_EXPORT) \(", _OUTSIDE),
        (rf"{_START}COPY [^;]*\b(?:FROM|TO) (?:PROGRAM |E )?' ", _OUTSIDE),
        (r"^(?:PREPARE TRANSACTION|(?:COMMIT|ROLLBACK) PREPARED) ", _CONTROL),
        (r"^\\ (?!(?:UN)?RESTRICT )", "is a psql command, not SQL"),
    ),
    refused_in_steps=_rules(
        (rf"^(?:BEGIN|START|COMMIT|END|ABORT) |{_WHOLE_ROLLBACK}", _CONTROL),
        (r"^SET (?:LOCAL )?TRANSACTION ", _CONTROL),
        (r"^(?:SET (?!LOCAL |CONSTRAINTS )|RESET |DISCARD )", f"{_SESSION}; SET LOCAL does not"),
        (r"^(?:\\|COPY) ", "can only be in a set-up script"),
        _PLACEHOLDER,
    ),
    ends_transaction=re.compile(rf"{_START}({_ENDING})"),
    skipped_in_setup=re.compile(
        r"\\ (?:UN)?RESTRICT |ALTER (?!.* , (?:ADD|ALTER|DROP) ).* OWNER TO \S+ $|ALTER DEFAULT PRIVILEGES "
        r"|GRANT |REVOKE |(?:RE)?SET (?:SESSION AUTHORIZATION|ROLE|TRANSACTION_TIMEOUT|DEFAULT_TABLESPACE) "
        r"|COMMENT ON (?:EXTENSION|SCHEMA PUBLIC) "
    ),
    cut_from_setup=None,
    reset_session="RESET ALL",
    qualifier_is_database=False,
    stops_at_nul=True,
    overloads=True,
)

_ACCOUNT_PART = r"""(?:`[^`]*`|'[^']*'|"[^"]*"|[\w.%-]+)"""

_MYSQL = Dialect(
    string=r"""'(?:[^'\\]++|\\.|'')*+'|"(?:[^"\\]++|\\.|"")*+\"""",
    quoted_name=r"`(?:[^`]++|``)*+`",
    line_comment=r"(?:--(?=\s|\Z)|\#)[^\n]*",
    block_comment=r"/\*(?![!+])",
    live_comment=r"/\*!\d*|/\*\+.*?\*/|\*/(?!\*)",
    client_command=r"(?:\\|(?i:delimiter|source|system|connect)\s)[^\n]*",
    nested_comments=False,
    refused=_rules(
        (r"(?:^|; )(?:USE|CONNECT|\\ [UR]) ", _DATABASE),
        (rf"{_START}(?:CREATE(?: OR REPLACE)?|ALTER|DROP) (?:DATABASE|SCHEMA) ", _DATABASE),
        (rf"{_START}SET (?:[^;]* , )?(?:GLOBAL|PERSIST|PERSIST_ONLY) [^\s=:]", _SERVER),
        (
            r"\bSET (?:[^;]* , )?@@(?:GLOBAL|PERSIST|PERSIST_ONLY) \. (?!GTID_PURGED )\S+ (?:\. \S+ )?[=:]",
            _SERVER,
        ),
        (rf"{_START}(?:CREATE|ALTER|DROP|RENAME) (?:USER|ROLE|SERVER|INSTANCE|RESOURCE GROUP) ", _SERVER),
        (rf"{_START}(?:CREATE|ALTER|DROP) (?:(?:UNDO )?TABLESPACE|LOGFILE|SPATIAL REFERENCE) ", _SERVER),
        (
            rf"{_START}(?:GRANT|REVOKE|KILL|PURGE|SET DEFAULT ROLE|(?:UN)?INSTALL (?:PLUGIN|COMPONENT)) ",
            _SERVER,
        ),
        (
            r"(?:^|; )(?:FLUSH|RESET|SHUTDOWN|RESTART|CLONE|BINLOG|CHANGE|LOCK INSTANCE|SET PASSWORD) ",
            _SERVER,
        ),
        (r"^(?:START|STOP) (?:REPLICA|SLAVE|GROUP_REPLICATION) |\bSONAME ' ", _SERVER),
        (rf"\bINTO (?:OUTFILE|DUMPFILE) ' |{_START}LOAD (?:DATA|XML) ", _OUTSIDE),
        (r"^XA ", _CONTROL),
        (r"^(?:\\|SOURCE|SYSTEM) ", "is a command of the mysql client, not SQL"),
    ),
    refused_in_steps=_rules(
        (rf"^(?:BEGIN|START|COMMIT|LOCK|UNLOCK) |{_WHOLE_ROLLBACK}", _CONTROL),
        (r"^SET (?:(?:SESSION |LOCAL )?TRANSACTION |.*\bAUTOCOMMIT )", _CONTROL),
        (
            r"^(?:CREATE|ALTER|DROP|RENAME|TRUNCATE|ANALYZE|OPTIMIZE|REPAIR|CHECK) ",
            "is DDL, which MySQL cannot run inside a transaction; put it in the store's setup",
        ),
        (r"^SET (?!@[^@])", _SESSION),
        _PLACEHOLDER,
    ),
    ends_transaction=re.compile(
        # A procedure's body and a handler's can each be one bare statement.
        rf"(?!^)(?:{_START}|' |\b(?:FOR \w+|FOUND|DATA|SQL|DETERMINISTIC|INVOKER|DEFINER) )"
        rf"({_ENDING}|START TRANSACTION |SET (?:SESSION |LOCAL |@@SESSION \. |@@)?AUTOCOMMIT "
        r"|(?:CREATE|ALTER|DROP) (?!TEMPORARY |PREPARE )\w+ |TRUNCATE \w+ "
        r"|(?:RENAME|ANALYZE|OPTIMIZE|REPAIR|CHECK) TABLE )"
    ),
    skipped_in_setup=re.compile(
        r"SET (?:@@GLOBAL \. GTID_PURGED|(?:@@SESSION \. |SESSION |@@)?SQL_LOG_BIN|@MYSQLDUMP_TEMP_LOG_BIN) "
    ),
    cut_from_setup=re.compile(rf"\bDEFINER\s*=\s*{_ACCOUNT_PART}\s*@\s*{_ACCOUNT_PART}", re.IGNORECASE),
    reset_session=None,
    qualifier_is_database=True,
)

DIALECTS: Mapping[Engine, Dialect] = {"postgres": _POSTGRES, "mysql": _MYSQL}
