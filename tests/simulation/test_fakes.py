"""The in-memory servers keep the contracts of the real ones, the awkward parts above all."""

import asyncio
import hashlib
from random import Random
from types import SimpleNamespace

import pytest

from coordinators.model import Failed, Invalid, LockTimeout, Refused, Tuning, Unknown
from coordinators.points import Points
from coordinators.saga import log as saga_log
from coordinators.stores.connection import Lost, NoSuchBranch, Unmet
from coordinators.stores.postgres import driver as postgres
from coordinators.twophase import call_log
from coordinators.twophase import log as decision_log
from tests.simulation import broker
from tests.simulation.clock import Clock, Loop
from tests.simulation.driver import DRIVERS
from tests.simulation.network import Network
from tests.simulation.process import Process
from tests.simulation.seams import simulating
from tests.simulation.server import Server
from tests.simulation.sql import UnknownStatement
from tests.simulation.standby import Replica, Standby
from tests.simulation.world import store_schema

DEBIT = "UPDATE account SET balance = balance - 10 WHERE id = 1"
DUPLICATE = "INSERT INTO account VALUES (2, 0, 0, 0)"
IDLE_S = 10


class Bench:
    """One server and one broker, and a process from which to call them."""

    def __init__(self, engine):
        self.clock = Clock()
        self.network = Network(self.clock, Random(0), 0.001)
        self.server = Server("a", engine, self.network, store_schema(engine))
        self.broker = broker.Broker(self.network)
        self.postgres = engine == "postgres"
        self.dialect = DRIVERS[engine].dialect
        self.process = self.new_process()

    def new_process(self):
        process = Process(
            SimpleNamespace(name="test"), self.network, {"a": self.server, "broker": self.broker}
        )
        process.loop = Loop(self.clock)
        process.loop.process = process
        return process

    def run(self, work):
        return self.clock.run(self.process.loop.create_task(work))

    def connect(self):
        return DRIVERS[self.server.engine].open(None, "a", Tuning(), IDLE_S, Points())

    def call(self, *statements, on=None):
        return self.run((on or self.run(self.connect())).call(*statements))[-1]

    def wait(self, seconds):
        self.run(asyncio.sleep(seconds))

    def sql(self, *templates):
        return [template.format("'x'") for template in templates]

    def begun(self, *statements):
        connection = self.run(self.connect())
        self.call(*self.sql(*self.dialect.begin), *statements, on=connection)
        return connection

    def prepare(self, connection):
        self.run(connection.write(*self.sql(*self.dialect.prepare)))

    def finish(self, commit):
        self.call(*self.sql(self.dialect.commit if commit else self.dialect.rollback))

    def next_hop(self, wanted, *delays):
        def watcher(hop, process, server, usual):
            if hop != wanted:
                return usual
            self.network.watchers.clear()
            return delays

        self.network.watchers.append(watcher)

    def add_standby(self, synchronous):
        self.server.standby = Standby(self.server, Replica("a", synchronous, 0))
        return self.server.standby

    def fail_over(self):
        self.server.lose_primary()
        self.server.restart()
        self.server.promote()

    def balance(self):
        return self.call("SELECT balance FROM account WHERE id = 1").rows[0][0]

    def listed(self):
        return [xid for (xid,) in self.call(self.dialect.prepared).rows]


@pytest.fixture(params=["postgres", "mysql"])
def bench(request):
    bench = Bench(request.param)
    with simulating(bench.clock, Random(0)):
        yield bench
        bench.clock.dispose()


def test_a_prepared_branch_survives_a_crash_with_its_locks_and_hidden_from_readers(bench):
    bench.prepare(bench.begun(DEBIT))
    bench.server.crash()
    with pytest.raises(Lost):
        bench.balance()
    bench.server.restart()
    assert (bench.listed(), bench.balance()) == (["x"], 100)
    with pytest.raises(LockTimeout):
        bench.call(DEBIT)
    bench.finish(commit=True)
    assert (bench.listed(), bench.balance()) == ([], 90)


@pytest.mark.parametrize("end", ["crash", "close", "idle"])
def test_an_open_transaction_ends_with_its_session(bench, end):
    connection = bench.begun(DEBIT)
    {"crash": bench.server.crash, "close": connection.close, "idle": lambda: bench.wait(IDLE_S)}[end]()
    bench.server.restart()
    bench.call(DEBIT)
    assert (bench.balance(), connection.closed) == (90, True)


def test_a_writer_waits_for_the_lock_and_then_checks_its_guard_again(bench):
    holder, waiter = bench.run(bench.connect()), bench.run(bench.connect())
    bench.call("BEGIN", DEBIT, on=holder)
    waiting = bench.process.loop.create_task(waiter.call(f"{DEBIT} AND balance >= 100"))
    bench.wait(0.5)
    assert not waiting.done()
    bench.call("COMMIT", on=holder)
    assert bench.clock.run(waiting)[0].matched == 0


@pytest.mark.parametrize("before", ["committed", "rolled back", "never begun", "still open"])
def test_no_such_branch_does_not_say_why(bench, before):
    connection = before != "never begun" and bench.begun(DEBIT)
    if before in ("committed", "rolled back"):
        bench.prepare(connection)
        bench.finish(commit=before == "committed")
    with pytest.raises(NoSuchBranch):
        bench.finish(commit=True)


@pytest.mark.parametrize("hop", ["request", "flush"])
def test_a_prepare_lands_after_its_client_has_gone_and_recovery_has_looked(bench, hop):
    connection = bench.begun(DEBIT)
    bench.next_hop(hop, 5)
    with pytest.raises(Unknown):
        bench.prepare(connection)
    assert (connection.closed, bench.listed()) == (True, [])
    bench.wait(5)
    assert bench.listed() == ["x"]


def test_a_write_whose_reply_is_lost_has_happened(bench):
    bench.next_hop("reply")
    with pytest.raises(Unknown):
        bench.run(bench.run(bench.connect()).write(DEBIT))
    assert bench.balance() == 90


def test_an_error_stops_its_batch_and_fails_the_transaction_in_postgres_alone(bench):
    connection = bench.run(bench.connect())
    with pytest.raises(Refused):
        bench.call("BEGIN", DEBIT, DUPLICATE, DEBIT, "COMMIT", on=connection)
    assert (connection.stopped_at, connection.in_transaction) == (2, True)
    if bench.postgres:
        with pytest.raises(Invalid):
            bench.call(DEBIT, on=connection)
        with pytest.raises(Failed, match="rolled the transaction back"):
            bench.call("COMMIT", on=connection)
    else:
        bench.call("COMMIT", on=connection)
    assert bench.balance() == (100 if bench.postgres else 90)


def test_a_bare_batch_is_one_transaction_in_postgres_alone(bench):
    with pytest.raises(Refused):
        bench.call(DEBIT, DUPLICATE)
    assert bench.balance() == (100 if bench.postgres else 90)


def test_a_guard_that_matches_nothing_is_an_error_only_if_it_is_checked(bench):
    guard, connection = f"{DEBIT} AND balance >= 1000", bench.run(bench.connect())
    assert bench.call(guard).matched == 0
    with pytest.raises(Refused, match="matched 0 rows, not 1"):
        bench.call(*connection.checked(guard, 1))
    with pytest.raises(Unmet):
        bench.call(f"{bench.dialect.require.format('balance >= 1000')} FROM account WHERE id = 1")


def test_a_branch_cannot_be_finished_from_inside_a_transaction(bench):
    bench.prepare(bench.begun(DEBIT))
    with pytest.raises(Invalid if bench.postgres else Failed):
        bench.call("BEGIN", *bench.sql(bench.dialect.commit))
    assert bench.listed() == ["x"]


@pytest.mark.parametrize(("replicated", "listed", "balance"), [(0, [], 100), (1, ["x"], 100), (2, [], 90)])
def test_an_asynchronous_failover_loses_a_prepare_or_brings_a_branch_back(bench, replicated, listed, balance):
    standby = bench.add_standby(synchronous=False)
    for done, write in enumerate([lambda: bench.prepare(bench.begun(DEBIT)), lambda: bench.finish(True)]):
        standby.stalled = done >= replicated
        write()
        bench.wait(0.1)
    bench.fail_over()
    assert (bench.listed(), bench.balance(), bool(bench.server.lost_rows)) == (
        listed,
        balance,
        not replicated,
    )
    if listed:
        with pytest.raises(LockTimeout):
            bench.call(DEBIT)


def test_a_commit_that_waits_for_its_standby_shows_after_a_restart_and_is_lost_in_a_failover(bench):
    standby = bench.add_standby(synchronous=True)
    bench.call(DEBIT)
    standby.stalled = True
    with pytest.raises(Unknown):
        bench.run(bench.run(bench.connect()).write(DEBIT))
    assert bench.balance() == 90
    bench.server.crash()
    bench.server.restart()
    assert bench.balance() == 80
    bench.fail_over()
    assert bench.balance() == 90


def test_a_read_only_server_answers_reads_and_fails_writes_for_now(bench):
    connection = bench.run(bench.connect())
    bench.server.read_only = True
    assert bench.call("SELECT balance FROM account WHERE id = 1", on=connection).rows == [[100]]
    with pytest.raises(Failed):
        bench.call(DEBIT, on=connection)


@pytest.mark.parametrize("text", ["VACUUM", "SELECT id FROM account WHERE id BETWEEN 1 AND 2"])
def test_an_unknown_statement_stops_the_simulation(bench, text):
    with pytest.raises(UnknownStatement):
        bench.call(text)


def test_a_killed_process_runs_no_clean_up(bench):
    cleaned, victim = [], bench.new_process()

    async def work():
        connection = await bench.connect()
        try:
            await connection.call("BEGIN", DEBIT)
            await asyncio.sleep(1)
        finally:
            cleaned.append(True)

    victim.loop.create_task(work())
    bench.wait(0.5)
    victim.kill()
    bench.wait(5)
    assert (cleaned, bench.call(DEBIT).matched, bench.balance()) == ([], 1, 90)


@pytest.mark.parametrize(("delays", "crashes", "copies"), [((), 0, 0), ((1, 2), 0, 2), ((1,), 1, 0)])
def test_the_broker_acknowledges_what_it_then_loses_or_repeats(bench, delays, crashes, copies):
    heard = []

    async def listen():
        async with broker.Client(None, 1) as client:
            await client.subscribe([("topic", 0)])
            async for publication in client.publications():
                heard.append(publication.payload)

    async def publish():
        async with broker.Client(None, 1) as client:
            await client.publish("topic", "body", 1)

    bench.next_hop("message", *delays)
    bench.run(publish())
    if crashes:
        bench.broker.crash()
        bench.broker.restart()
    bench.process.loop.create_task(listen())
    bench.wait(3)
    assert heard == [b"body"] * copies


def test_the_copied_functions_have_not_changed():
    """If they have, change log_functions.py or `Session.matching` to match, and then this digest."""
    schemas = *decision_log.SCHEMA, *call_log.SCHEMA, *saga_log.SCHEMA, *postgres.SCHEMA
    text = " ".join(" ".join(schemas).split())
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == "58581ff13299"
