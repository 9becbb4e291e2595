"""A service for flawed.toml, with the flaw that its one argument names."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psycopg
import pymysql

FLAW = sys.argv[1]
ENV = {key.removeprefix("INDOUBT_"): value for key, value in os.environ.items()}
LOGIN = {key: ENV[f"STORE_WALLETS_{key.upper()}"] for key in ("user", "password", "database")}
LATE_S = 1.5
held = []


def connect_to_wallets(**where):
    return pymysql.connect(**LOGIN, **where, autocommit=True, ssl_disabled=True).cursor()


def past_the_proxy():
    wallets.execute("SELECT @@socket")
    return connect_to_wallets(unix_socket=wallets.fetchone()[0])


def deliver(id, cursor, *, mark=True):
    cursor.execute("INSERT INTO credit VALUES (%s)", [id])
    if mark:
        ledger.execute("DELETE FROM outbox WHERE id = %s", [id])


def refuse(id):
    for _ in range(2 if FLAW == "double-refund" else 1):
        ledger.execute("INSERT INTO refund VALUES (%s)", [id])
    if FLAW == "left-open" and not held:
        held.append(psycopg.connect(ENV["STORE_LEDGER_URL"]))
        held[0].execute("INSERT INTO debit VALUES (%s)", [id])
    if FLAW == "socket-branch" and not held:
        held.append(past_the_proxy())
        for sql in ("XA START %s", "INSERT INTO credit VALUES (%s)", "XA END %s", "XA PREPARE %s"):
            held[0].execute(sql, [id])
    return "rejected"


def pay(id, number):
    ledger.execute("INSERT INTO debit VALUES (%s)", [id])
    if number % 5 == 0:
        return refuse(id)
    ledger.execute("INSERT INTO outbox VALUES (%s)", [id])
    is_odd_one = number == 1
    if FLAW == "late" and is_odd_one:
        deliver(id, wallets, mark=False)
        threading.Timer(LATE_S, deliver, [id, connect_to_wallets(**TCP)]).start()
    else:
        deliver(id, past_the_proxy() if FLAW == "socket" and is_odd_one else wallets)
    if FLAW == "more":
        wallets.execute("SELECT tip(%s)", [id])
    return "committed"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({})

    def do_POST(self):
        id = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["id"]
        self.answer({"outcome": pay(id, int(id.partition("-")[2]))})

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


TCP = {"host": ENV["STORE_WALLETS_HOST"], "port": int(ENV["STORE_WALLETS_PORT"])}
ledger, wallets = psycopg.connect(ENV["STORE_LEDGER_URL"], autocommit=True), connect_to_wallets(**TCP)
ledger.execute("CREATE TABLE outbox (id text)")
HTTPServer.request_queue_size = 64
HTTPServer(("127.0.0.1", int(ENV["PORT"])), Handler).serve_forever()
