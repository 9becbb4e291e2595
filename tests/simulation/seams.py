"""All that is swapped under the real code while a schedule runs."""

import gc
import itertools
import random
import secrets
import time
from contextlib import contextmanager

import aiohttp

from coordinators.messaging import bus
from coordinators.stores import database, message
from coordinators.stores.api import client
from coordinators.twophase.log import Attempt
from tests.simulation import broker, driver, provider

EPOCH_NS = 1_700_000_000 * 10**9


@contextmanager
def swapped(*swaps):
    """Each is an owner, the name of an attribute and its value meanwhile."""
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in swaps]
    try:
        for swap in swaps:
            setattr(*swap)
        yield
    finally:
        for original in originals:
            setattr(*original)


@contextmanager
def simulating(clock, dice):
    collecting = gc.isenabled()
    gc.disable()  # it takes longer than the schedule
    try:
        with swapped(
            (time, "monotonic", lambda: clock.now),
            (time, "monotonic_ns", lambda: int(clock.now * 1e9)),
            (time, "time_ns", lambda: EPOCH_NS + int(clock.now * 1e9)),
            (random, "uniform", dice.uniform),
            (secrets, "token_hex", lambda size: dice.randbytes(size).hex()),
            (message, "_serial", itertools.count()),
            # Recovery walks sets of these, in an order that must not depend on PYTHONHASHSEED.
            (Attempt, "__hash__", lambda attempt: hash((int(attempt.owner, 16), *attempt[1:]))),
            (database, "ENGINES", driver.DRIVERS),
            (bus, "mqtt_client", broker.Client),
            (aiohttp, "ClientSession", provider.HttpSession),
            (client, "_Connector", lambda *_: None),
        ):
            yield
    finally:
        if collecting:
            gc.enable()
