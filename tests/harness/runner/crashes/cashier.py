"""A shop on MySQL that charges a card and sends mail: `cashier.py migrate | serve | work`.

The path of a request says how. It keeps one connection to the provider open, as SDKs do.
"""

import http.client
import json
import os
import socket
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode, urlsplit

import pymysql

API_KEY = "sk_test_" + "4eC39HqLyjWDarjtT1zdp7dc"  # as if from a file, so that indoubt is not told of it
LOGIN = {
    name: os.environ[f"INDOUBT_STORE_DB_{name.upper()}"] for name in ("host", "user", "password", "database")
}
ADDRESS = "127.0.0.1", int(os.environ["INDOUBT_PORT"])

database = pymysql.connect(port=int(os.environ["INDOUBT_STORE_DB_PORT"]), autocommit=True, **LOGIN)
providers = {}


def run(sql, *values):
    with database.cursor() as cursor:
        cursor.execute(sql, values or None)
        return cursor.fetchone()


def call(method, path, key=None, url=os.environ["INDOUBT_STORE_PAY_URL"], **form):
    provider = providers.setdefault(url, http.client.HTTPConnection(urlsplit(url).netloc))
    headers = {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/x-www-form-urlencoded"}
    provider.request(method, path, urlencode(form), headers | ({"Idempotency-Key": key} if key else {}))
    return json.load(provider.getresponse())


def charge(key, **more):
    return call("POST", "/v1/charges", key, amount=1250, description=f"paid with {API_KEY}", **more)[
        "chargeId"
    ]


def save(cart, paid):
    run("INSERT IGNORE INTO orders (cart, charge) VALUES (%s, %s)", cart, paid)


def buy(how, cart):
    match how:
        case "no-key":
            save(cart, charge(None))
        case "new-key":
            save(cart, charge(str(uuid.uuid4())))
        case "steady":  # two calls to one route, under keys that look random, and one with an id in its path
            keys = [str(uuid.uuid5(uuid.NAMESPACE_URL, f"{cart} {n}")) for n in range(3)]
            paid, _ = charge(keys[0]), charge(keys[1])
            call("GET", "/v1/balance")
            call("POST", f"/v1/charges/{paid}/capture", keys[2])
            save(cart, paid)
        case "mail":
            save(cart, "")
            call("POST", "/v1/receipts", to=cart)
        case "refund":  # only a repeated request does so
            if run("SELECT 1 FROM orders WHERE cart = %s", cart):
                call("POST", "/v1/charges/ch_1/refund")
            save(cart, "")
        case "later":  # the worker is handed this process's address of the provider
            run("INSERT INTO job VALUES (%s, %s)", cart, os.environ["INDOUBT_STORE_PAY_URL"])
            while run("SELECT 1 FROM job"):
                time.sleep(0.05)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        buy(*self.path.split("/")[1:])
        self.send_response(200)
        self.end_headers()


match sys.argv[1]:
    case "migrate":
        run("CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY, cart char(16) UNIQUE, charge text)")
        run("CREATE TABLE job (cart char(16), url text)")
    case "serve":
        HTTPServer(ADDRESS, Handler).serve_forever()
    case "work":
        with socket.create_server(ADDRESS):
            while True:
                if job := run("SELECT cart, url FROM job"):
                    charge(None, url=job[1])
                    run("DELETE FROM job")
                time.sleep(0.1)
