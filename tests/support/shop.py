"""A shop that knows nothing of indoubt, on either engine: `shop.py migrate | serve | work | buy | tick`.

A checkout is three commits: the order with its job, the worker's claim, and the shipment with the debit.
A request may ask for a flaw. Where a worker must ship the order, the shop neither answers nor starts until
it has. So a test's verdict never depends on how long the worker is waited for.
"""

import json
import os
import socket
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

URL = urlsplit(os.environ["database_URL"])  # noqa: SIM112 - the letter case must be kept
IS_POSTGRES = URL.scheme == "postgresql"
SERIAL = "serial PRIMARY KEY" if IS_POSTGRES else "int AUTO_INCREMENT PRIMARY KEY"
NOW = "current_timestamp(6)"
OWN_ADDRESS = "127.0.0.1", int(os.environ["INDOUBT_PORT"])
SHIPPED = "flaw IN ('sound', 'twice', 'parent', 'tries')"
TICK_DUE, HAS_TICKED = Path("tick-due"), Path("has-ticked")
POLL_S = 0.1
SCHEMA = [
    "CREATE TABLE account (id int PRIMARY KEY, balance int)",
    f"CREATE TABLE basket (id {SERIAL}, name varchar(40), closed int DEFAULT 0)",
    "CREATE TABLE orders (id varchar(36) PRIMARY KEY, basket int, placed timestamp(6))",
    f"CREATE TABLE job (id {SERIAL}, order_id varchar(36), flaw text, tries int)",
    f"CREATE TABLE shipment (id {SERIAL}, order_id varchar(36), tries int)",
    "CREATE TABLE worker (id int PRIMARY KEY, seen timestamp(6))",
    f"CREATE TABLE tick (id {SERIAL})",
    "INSERT INTO account VALUES (1, 100000)",
    f"INSERT INTO worker VALUES (1, {NOW})",
    "INSERT INTO orders (id) VALUES ('an old order')",
    "CREATE FUNCTION close_basket(n int) RETURNS int"
    + (
        " AS 'UPDATE basket SET closed = 1 WHERE id = n RETURNING 1' LANGUAGE sql"
        if IS_POSTGRES
        else " DETERMINISTIC BEGIN UPDATE basket SET closed = 1 WHERE id = n; RETURN 1; END"
    ),
]

if IS_POSTGRES:
    import psycopg

    connection = psycopg.connect(URL.geturl(), autocommit=True)
else:
    import pymysql

    login = {"user": unquote(URL.username), "password": unquote(URL.password), "database": URL.path[1:]}
    connection = pymysql.connect(
        host=URL.hostname, port=URL.port, autocommit=True, ssl_disabled=True, **login
    )


def run(sql, *values):
    with connection.cursor() as cursor:
        cursor.execute(sql, values or None)
        return cursor.fetchone() if cursor.description else None


def fill(name):
    run("INSERT INTO basket (name) VALUES (%s)", name)
    return run("SELECT id FROM basket WHERE name = %s", name)[0]


def checkout(basket, flaw):
    """With some flaws the basket is closed in a commit of its own. With `lazy` that is not flushed."""
    order = str(uuid.uuid4())
    run("BEGIN")
    run(f"INSERT INTO orders VALUES (%s, %s, {NOW})", order, basket)
    if flaw in ("function", "lazy", "no-job"):
        run("COMMIT")
        run("BEGIN")
    else:
        run("INSERT INTO job (order_id, flaw, tries) VALUES (%s, %s, 0)", order, flaw)
    if flaw == "flood":
        run("INSERT INTO shipment (tries) VALUES " + ", ".join(["(0)"] * 501))
    if flaw == "lazy":
        run("SET LOCAL synchronous_commit = off")
    run("SELECT close_basket(%s)", basket)
    run("COMMIT")
    if flaw == "ticked":
        TICK_DUE.touch()
    await_others()


def await_others():
    while TICK_DUE.exists() or run(f"SELECT 1 FROM job WHERE {SHIPPED}"):
        time.sleep(POLL_S)


def ship(job, order, flaw, tries):
    """With `twice` the debit is a commit of its own. With `parent` a second try ships the wrong order."""
    debit = "UPDATE account SET balance = balance - 12"
    run("UPDATE job SET tries = tries + 1 WHERE id = %s", job)
    if flaw == "twice":
        run(debit)
    run("BEGIN")
    if flaw != "twice":
        run(debit)
    shipped = "an old order" if flaw == "parent" and tries else order
    run(
        "INSERT INTO shipment (order_id, tries) VALUES (%s, %s)", shipped, 1 + tries if flaw == "tries" else 1
    )
    run("DELETE FROM job WHERE id = %s", job)
    run("COMMIT")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = 200, {}
        if self.path == "/baskets":
            answer = {"id": fill(body["basketName"])}
        elif self.headers["Cookie"] != "visitor=1" or not self.path.endswith("/checkout"):
            status, answer = 403, {"error": "who are you?"}
        else:
            checkout(int(self.path.split("/")[2]), body["flaw"])
        self.send_response(status)
        self.send_header("Set-Cookie", "visitor=1; Path=/")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


match sys.argv[1]:
    case "migrate":
        for statement in SCHEMA:
            run(statement)
    case "serve":
        await_others()
        HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
    case "buy":
        run("BEGIN")
        fill("on second thoughts")
        run("ROLLBACK")
        checkout(fill(sys.argv[2]), "no-job")
    case (
        "tick"
    ):  # a timer whose phase hides it from a first look at the idle shop, and puts it in each checkout
        if HAS_TICKED.exists() and not run("SELECT 1 FROM basket"):
            run("INSERT INTO tick VALUES (DEFAULT)")
        with socket.create_server(OWN_ADDRESS):
            while True:
                is_due = TICK_DUE.exists()
                time.sleep(POLL_S)
                if is_due:
                    run("INSERT INTO tick VALUES (DEFAULT)")
                    TICK_DUE.rename(HAS_TICKED)
    case "work":
        run(f"UPDATE worker SET seen = {NOW}")
        with socket.create_server(OWN_ADDRESS):
            while True:
                if found := run("SELECT id, order_id, flaw, tries FROM job"):
                    run(f"UPDATE worker SET seen = {NOW}")
                    ship(*found)
                time.sleep(POLL_S)
