"""What to change when a server refuses a statement of a set-up script."""

import re

_MARIADB = "this is MariaDB's, and MySQL lacks it"
# The first whose pattern is in the server's words. They only choose the advice.
_FIXES = {
    r"\(error 1419\)": (
        "SET PERSIST log_bin_trust_function_creators = ON; so that a plain account may make them"
    ),
    r"\(error 1418\)": "declare the function DETERMINISTIC, NO SQL or READS SQL DATA",
    r"permission denied|must be superuser|Access denied": (
        "remove the statement from the dump, or use an account that may run it"
    ),
    r"is not available": "remove the extension from the dump, or give the URL of a server that has it",
    r'role ".*" does not exist': "write CURRENT_USER in place of the role, or remove the statement",
    r'tablespace ".*" does not exist|\(error (?:3510|1812)\)': (
        "remove the TABLESPACE clause; pg_dump leaves it out with --no-tablespaces"
    ),
    r'collation ".*" for encoding|could not create locale': (
        'remove the COLLATE clause, or name a collation that this server has, such as "C"'
    ),
    r"WITH OIDS|near \"OIDS\"": "remove WITH OIDS and SET default_with_oids, which PostgreSQL 12 dropped",
    r"unrecognized configuration parameter|\(error 1193\)": (
        "remove this SET: the setting belongs to another version of the server"
    ),
    r"unrecognized parameter": "remove this parameter from WITH (...): it belongs to another version",
    r'server ".*" does not exist': "a foreign table cannot take part; make it a plain table, or a store",
    r"\(error (?:1273|1115|1253)\)": (
        "name a character set and collation that MySQL has, such as utf8mb4 and utf8mb4_0900_ai_ci"
    ),
    r"\(error (?:1286|3161|1178)\)": "write ENGINE=InnoDB",
    r"\(error 1785\)": "give every table ENGINE=InnoDB",
    r"'sql_mode' can't be set": "remove that mode from the SET: it belongs to MariaDB or an older MySQL",
    r"\(error 1101\)": "put the default in brackets, as DEFAULT ('text')",
    r"\(error 1067\)": (
        "give the column a default that its type allows; a zero date needs SET sql_mode = '' first"
    ),
    r"\(error 6125\)": (
        "add a UNIQUE key on the referenced columns, or begin with SET restrict_fk_on_non_standard_key = OFF;"
    ),
    r"(?i:near '(?:PAGE_CHECKSUM|TRANSACTIONAL|`?PAGE_COMPRESS|`?ENCRYPTED))": (
        f"{_MARIADB}: remove the table option, and write ENGINE=InnoDB"
    ),
    r"(?i:near '(?:OR REPLACE )?SEQUENCE|near '\(?nextval|(?:SETVAL|nextval) does not exist)": (
        f"{_MARIADB}: replace the sequence with an AUTO_INCREMENT column"
    ),
    r"(?i:near '(?:uuid|inet[46])\b(?!\())": (
        f"{_MARIADB}: make the column char(36), or varchar(45) for an address"
    ),
    r"(?i:near '(?:WITH )?SYSTEM VERSIONING)": f"{_MARIADB}: remove WITH SYSTEM VERSIONING",
    r"(?i:near 'PERSISTENT)": f"{_MARIADB}: write STORED for PERSISTENT",
    r"(?i:near '\w+\(\))": "if this is a column's default, put it in brackets, as DEFAULT (uuid())",
    r"syntax error|\(error 1064\)": (
        "correct the statement; if it was dumped from another version, rewrite it for this one,"
        " or give the URL of a server of that version"
    ),
    r"does not exist|\(error (?:1146|1305)\)": (
        "correct the name, or create it earlier in the script; dump the whole database,"
        " with --if-exists beside pg_dump's --clean, and with mysqldump's --routines"
    ),
}


def setup_fix(error: str) -> str:
    said = error.partition("the server said: ")[2]
    return next(
        (fix for pattern, fix in _FIXES.items() if re.search(pattern, said)),
        "correct or remove that statement",
    )
