"""A shop that saves an order, and has a Celery task ship it. BUILD says how the task is sent.

sends-after     a crash after the commit loses the task: the order is never shipped
sends-before    a crash before the commit leaves a ghost: a parcel goes out for no order
outbox          the task is saved with the order, a relay sends it, and a repeat of it does nothing
"""

import os
import time
import uuid

import psycopg
from celery import Celery
from flask import Flask

BUILD = os.environ["BUILD"]
SCHEMA = """
CREATE TABLE orders (id uuid PRIMARY KEY);
CREATE TABLE outbox (order_id uuid PRIMARY KEY);
CREATE TABLE parcels (order_id uuid NOT NULL);
"""

web = Flask(__name__)
celery = Celery("shop", broker=os.environ["BROKER_URL"])
celery.conf.task_acks_late = True  # or a task is lost with the worker that had begun it
celery.conf.broker_transport_options = {
    "confirm_publish": True,  # RabbitMQ: a send returns once the broker has the task
    # Redis: a dead worker's task is sent again only after a timeout, which is an hour by default.
    # These bring that down to seconds. In production it must be longer than any task.
    "visibility_timeout": 1,
    "unacked_restore_interval": 1,
    "unacked_restore_throttle": 1,
    "unacked_mutex_expire": 1,
}


def transaction():
    """It commits at the end of its `with`."""
    return psycopg.connect(os.environ["DATABASE_URL"])


@web.post("/orders")
def place_order():
    order_id = str(uuid.uuid4())
    with transaction() as db:
        db.execute("INSERT INTO orders VALUES (%s)", [order_id])
        if BUILD == "sends-before":
            ship.delay(order_id)
        if BUILD == "outbox":
            db.execute("INSERT INTO outbox VALUES (%s)", [order_id])
    if BUILD == "sends-after":
        ship.delay(order_id)
    return {"id": order_id}, 201


@celery.task
def ship(order_id):
    with transaction() as db:
        db.execute("INSERT INTO parcels VALUES (%s) ON CONFLICT DO NOTHING", [order_id])


@web.cli.command()
def relay():
    """Send each task in the outbox. A crash before the commit sends it again."""
    with transaction() as db:
        while True:
            for (order_id,) in db.execute("DELETE FROM outbox RETURNING order_id::text").fetchall():
                ship.delay(order_id)
            db.commit()
            time.sleep(0.2)


@web.cli.command()
def migrate():
    with transaction() as db:
        db.execute(SCHEMA)
        if BUILD == "outbox":
            db.execute("ALTER TABLE parcels ADD UNIQUE (order_id)")  # so that `ship` can be repeated
