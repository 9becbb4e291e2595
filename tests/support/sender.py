"""An application that saves an order and sends a message about it, with no consumer.

`sender.py migrate | serve`. Only `migrate` declares its queue.
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import psycopg

URL = os.environ["INDOUBT_STORE_QUEUE_URL"]


def send(*, declare=False):
    if URL.startswith("redis"):
        import redis

        redis.Redis(port=int(os.environ["INDOUBT_STORE_QUEUE_PORT"])).rpush("mail", "order")  # no password
        return
    import pika

    with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        if declare:
            channel.queue_declare("mail", durable=True)
        channel.basic_publish("", "mail", b"order", mandatory=True)


def order(when):
    with psycopg.connect(os.environ["INDOUBT_STORE_DB_URL"]) as db:
        db.execute("INSERT INTO orders VALUES (DEFAULT)")
        if when == "before":
            send()
    if when == "after":
        send()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        order(self.path[1:])
        self.send_response(200)
        self.end_headers()


if sys.argv[1] == "migrate":
    with psycopg.connect(os.environ["INDOUBT_STORE_DB_URL"]) as db:
        db.execute("CREATE TABLE orders (id serial PRIMARY KEY)")
    if URL.startswith("amqp"):
        send(declare=True)  # a message that is there before any operation
else:
    HTTPServer(("127.0.0.1", int(os.environ["INDOUBT_PORT"])), Handler).serve_forever()
