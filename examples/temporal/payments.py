"""A payment as a Temporal workflow. An activity may run more than once, so each begins with an inbox row."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import psycopg
    import pymysql
    from aiohttp import web

PATIENCE = timedelta(seconds=2)  # how long a task that a dead worker took is waited for
INBOX = "CREATE TABLE IF NOT EXISTS inbox (id varchar(80) PRIMARY KEY, done boolean)"


@dataclass
class Payment:
    op_id: str
    account: int
    wallet: int
    amount: int


def ledger() -> Any:
    return psycopg.connect(os.environ["INDOUBT_STORE_LEDGER_URL"])


def wallets() -> Any:
    keys = ("host", "port", "user", "password", "database")
    at: Any = {key: os.environ[f"INDOUBT_STORE_WALLETS_{key.upper()}"] for key in keys}
    return pymysql.connect(**at | {"port": int(at["port"])})


def once(connection: Any, step: str, payment: Payment, guarded: str, record: str) -> bool:
    """One local transaction. False if `guarded` matched no row. A repeat gets the first answer."""
    values = vars(payment) | {"key": f"{payment.op_id}/{step}"}
    with connection, connection.cursor() as cursor:
        cursor.execute("SELECT done FROM inbox WHERE id = %(key)s", values)
        if earlier := cursor.fetchone():
            return bool(earlier[0])
        cursor.execute(guarded, values)
        if done := cursor.rowcount == 1:
            cursor.execute(record, values)
        # Of two runs at once, one fails here, is rolled back, and finds the row when it is retried.
        cursor.execute("INSERT INTO inbox VALUES (%(key)s, %(done)s)", values | {"done": done})
        connection.commit()
    return done


@activity.defn
def debit(payment: Payment) -> bool:
    take = (
        "UPDATE account SET balance = balance - %(amount)s WHERE id = %(account)s AND balance >= %(amount)s"
    )
    return once(ledger(), "debit", payment, take, "INSERT INTO debit VALUES (%(op_id)s, %(amount)s)")


@activity.defn
def credit(payment: Payment) -> bool:
    give = "UPDATE wallet SET balance = balance + %(amount)s WHERE id = %(wallet)s AND NOT frozen"
    return once(wallets(), "credit", payment, give, "INSERT INTO credit VALUES (%(op_id)s, %(amount)s)")


@activity.defn
def refund(payment: Payment) -> bool:
    give_back = "UPDATE account SET balance = balance + %(amount)s WHERE id = %(account)s"
    return once(ledger(), "refund", payment, give_back, "DELETE FROM debit WHERE payment = %(op_id)s")


@workflow.defn
class Pay:
    @workflow.run
    async def run(self, payment: Payment) -> str:
        async def do(step: Any) -> Any:
            retries = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=PATIENCE / 2)
            return await workflow.execute_activity(
                step, payment, start_to_close_timeout=PATIENCE, retry_policy=retries
            )

        if not await do(debit):
            return "rejected"
        if await do(credit):
            return "committed"
        await do(refund)
        return "rejected"


async def main() -> None:
    for connection in (ledger(), wallets()):
        with connection:
            connection.cursor().execute(INBOX)
    client = await Client.connect(f"127.0.0.1:{os.environ['INDOUBT_PROCESS_SERVER_PORT']}")

    async def operate(request: web.Request) -> web.Response:
        payment = Payment(**(await request.json())["params"])
        try:
            handle = await client.start_workflow(
                Pay.run,
                payment,
                id=payment.op_id,
                task_queue="payments",
                task_timeout=PATIENCE,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,  # by default a finished id runs again
            )
        except WorkflowAlreadyStartedError:
            handle = client.get_workflow_handle(payment.op_id)
        return web.json_response({"outcome": await handle.result()})

    async def health(_: web.Request) -> web.Response:
        return web.Response()

    app = web.Application()
    app.add_routes([web.get("/health", health), web.post("/operations", operate)])
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", int(os.environ["INDOUBT_PORT"])).start()
    await Worker(
        client,
        task_queue="payments",
        workflows=[Pay],
        activities=[debit, credit, refund],
        activity_executor=ThreadPoolExecutor(32),
        max_concurrent_activities=32,
        sticky_queue_schedule_to_start_timeout=PATIENCE,
    ).run()


if __name__ == "__main__":
    asyncio.run(main())
