"""The witness: a row that every action appends in its own transaction, for the audit.

Nothing in it is unique but the counter, so an action that runs twice leaves two rows.
"""

from collections.abc import Mapping

from coordinators.model import Engine, Statement, Verb

TABLE = "indoubt_witness"

SCHEMA: Mapping[Engine, tuple[str, ...]] = {
    "postgres": (
        f"CREATE TABLE {TABLE} (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
        ' op_id text COLLATE "C" NOT NULL, kind int NOT NULL, step int NOT NULL, verb text NOT NULL)',
        f"CREATE INDEX ON {TABLE} (op_id)",
    ),
    "mysql": (
        f"CREATE TABLE {TABLE} (id bigint AUTO_INCREMENT PRIMARY KEY,"
        " op_id varchar(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,"
        " kind int NOT NULL, step int NOT NULL, verb varchar(8) NOT NULL, KEY (op_id))",
    ),
}


def witness(kind: int, step: int, verb: Verb) -> Statement:
    insert = f"INSERT INTO {TABLE} (op_id, kind, step, verb) VALUES ("
    return Statement((insert, f", {kind}, {step}, '{verb}')"), ("op_id",))


def redis_witness(kind: int, step: int, verb: Verb) -> Statement:
    """An item of the store's list of witnesses."""
    return Statement((f"{kind} {step} {verb} ", ""), ("op_id",))
