"""A small service as a user might write one, with a flaw for each word on its command line.

It moves money in two local transactions and has no recovery, so a crash between them leaves half a payment.
With `xa` it prepares both, and then has no recovery either.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg
import pymysql

FLAWS = sys.argv[1:]
ENV = {key.removeprefix("INDOUBT_"): value for key, value in os.environ.items()}
ODD = "it's \t\\ é"  # in each xid


def ledger():
    tls = "require" if "tls" in FLAWS else "prefer"
    return psycopg.connect(ENV["STORE_LEDGER_URL"], autocommit=True, sslmode=tls)


def wallets():
    at = {key: ENV[f"STORE_WALLETS_{key.upper()}"] for key in ("host", "user", "password", "database")}
    at["password"] = at["password"].encode()
    return pymysql.connect(**at, port=int(ENV["STORE_WALLETS_PORT"]), ssl_disabled=True)


def pay(id, account, wallet, amount):
    if wallet % 5 == 0:
        return "rejected"
    with ledger() as source, wallets() as target, target.cursor() as cursor:
        xid = f"{os.urandom(4).hex()} {ODD}"
        if "xa" in FLAWS:
            source.autocommit = False
            source.tpc_begin(xid)
            cursor.execute("XA START %s, 'b', 7", [xid])
        source.execute(
            "WITH taken AS (UPDATE account SET balance = balance - %s WHERE id = %s)"
            " INSERT INTO debit VALUES (%s, %s)",
            [amount, account, id, amount],
        )
        cursor.execute("UPDATE wallet SET balance = balance + %s WHERE id = %s", [amount, wallet])
        stored = f"UNHEX('{id.encode().hex()}')" if "hidden-id" in FLAWS else f"'{id}'"
        cursor.execute(f"INSERT INTO credit VALUES ({stored}, {amount})")
        if "xa" not in FLAWS:
            target.commit()
            return "committed"
        source.tpc_prepare()
        for verb in ("END", "PREPARE"):
            cursor.execute(f"XA {verb} %s, 'b', 7", [xid])
        source.tpc_commit()
        cursor.execute(f"XA COMMIT 0x{xid.encode().hex()}, X'62', 0x7")
    return "committed"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, b"")

    def do_POST(self):
        operation = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        params = operation["params"]
        if "dies" in FLAWS:
            print("out of cheese", flush=True)
            os._exit(7)
        try:
            outcome = pay(operation["id"], params["account"], params["wallet"], params["amount"])
        except (psycopg.Error, pymysql.Error):
            outcome = "unknown"
        key = "status" if "wrong-shape" in FLAWS else "outcome"
        self.answer(200, json.dumps({key: outcome, "reason": f"as {ENV['STORE_LEDGER_PASSWORD']}"}).encode())

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if "child" in FLAWS:
    threading.Event().wait()
print("connecting to", ENV["STORE_LEDGER_URL"], "and with", ENV["STORE_WALLETS_PASSWORD"], FLAWS, flush=True)
if "daemon" in FLAWS:  # its parent ends at once, so it is no descendant of this process
    subprocess.run(["sh", "-c", 'setsid "$@" & echo $! >> pids', "sh", sys.executable, __file__, "child"])
    with Path("pids").open("a") as pids:
        print(os.getpid(), file=pids)
ThreadingHTTPServer(("127.0.0.1", int(ENV["PORT"])), Handler).serve_forever()
