"""`for_each` and exact decimals on real servers, through our stores and through the peers' connections."""

from decimal import Decimal

import pytest

from coordinators.model import Invalid, Refused, Typed
from coordinators.peers import actions
from coordinators.peers.engines import store_engine
from coordinators.stores import codec
from coordinators.stores.action import run_action
from coordinators.stores.items import items
from tests.coordinators.stores.bank import PATIENT

FILE = """
[store.shop]
engine = "ENGINE"
setup = '''
CREATE TABLE stock (sku int PRIMARY KEY, units int, worth decimal(30, 2));
INSERT INTO stock VALUES (1, 5, 100000000000000000000.01), (2, 1, 0);
CREATE TABLE seen (sku int, units int, amount decimal(30, 2));
'''

[params]
fee = { uniform = [0, 1], decimals = 2 }
total = { column = "total" }
basket.count = [0, 3]
basket.each = { sku = { uniform = [1, 2] }, price = { uniform = [0, 1], decimals = 2 } }

[[step]]
name = "pick"
store = "shop"
for_each = "basket"
do = [
    "UPDATE stock SET units = units - 1, worth = worth - :price - :fee WHERE sku = :sku AND units > 0",
    "SELECT units AS remaining FROM stock WHERE sku = :sku",
    "INSERT INTO seen VALUES (:sku, -1, NULL)",
]
rows = 1
undo = "INSERT INTO seen VALUES (:sku, :remaining, :price)"

[[step]]
name = "note"
store = "shop"
for_each = "basket"
do = "INSERT INTO seen VALUES (:sku, :remaining, :price)"

[[step]]
name = "bill"
store = "shop"
do = [
    "INSERT INTO seen SELECT 9, 0, :total",
    "UPDATE stock SET worth = worth - CAST(:total AS DECIMAL(30, 2)) WHERE sku = 1",
]
"""
THREE = '[{"sku":1,"price":0.10},{"sku":2,"price":0.20},{"sku":1,"price":0.30}]'
STOCK = "SELECT units, worth FROM stock ORDER BY sku"
WITNESSES = "SELECT step, verb FROM indoubt_witness ORDER BY id"


class Shop:
    def __init__(self, stores, peer):
        self.stores, self.peer = stores, peer
        self.transaction = stores.workload.kinds[0].transaction
        self.pick, self.note, self.bill = self.transaction.steps

    async def act(self, action, basket="[]", **more):
        """None if it is refused."""
        params = self.transaction.typed({"op_id": "op", "fee": "0.01", "basket": basket, **more})
        if not self.peer:
            return await self.stores.act("shop", action, params)
        try:
            with self.peer.begin() as connection:
                return actions.run_action(connection, action, params)
        except Refused:
            return None

    async def rows(self, sql):
        return [tuple(row) for row in await self.stores.rows("shop", sql)]


@pytest.fixture(params=["postgres", "mysql", "postgres peer", "mysql peer"])
async def shop(request, stores, workload_of):
    engine, *peer = request.param.split()
    made = await stores(workload_of(FILE.replace("ENGINE", engine)))
    peer = peer and store_engine(engine, made.databases["shop"].address, PATIENT, threads=True)
    yield Shop(made, peer)
    if peer:
        peer.dispose()


async def test_each_item_runs_exactly_and_keeps_its_own_columns(shop):
    returned = codec.loads(codec.dumps(await shop.act(shop.pick.do, THREE)))
    assert await shop.rows(STOCK) == [(3, Decimal("99999999999999999999.59")), (0, Decimal("-0.21"))]
    await shop.act(shop.note.do, THREE, **returned)
    await shop.act(shop.pick.undo, THREE, **returned)
    expected = [(1, 4, Decimal("0.10")), (2, 0, Decimal("0.20")), (1, 3, Decimal("0.30"))]
    assert await shop.rows("SELECT * FROM seen WHERE units >= 0") == 2 * expected
    assert await shop.rows(WITNESSES) == [(0, "do"), (1, "do"), (0, "undo")]


async def test_one_refused_item_refuses_all_and_an_empty_list_leaves_only_a_witness(shop):
    before = await shop.rows(STOCK)
    assert await shop.act(shop.pick.do, THREE.replace('1,"price":0.30', '2,"price":0.30')) is None
    assert await shop.act(shop.pick.do, "[]") == {}
    assert (await shop.rows(STOCK), await shop.rows("SELECT * FROM seen")) == (before, [])
    assert await shop.rows(WITNESSES) == [(0, "do")]


async def test_the_server_converts_a_columns_text_exactly(shop):
    await shop.act(shop.bill.do, total="12345678901234567890.12")
    assert await shop.rows("SELECT amount FROM seen") == [(Decimal("12345678901234567890.12"),)]
    assert (await shop.rows(STOCK))[0] == (5, Decimal("87654321098765432109.89"))


async def test_items_that_need_no_answer_share_a_round_trip(stores, workload_of):
    made = await stores(workload_of(FILE.replace("ENGINE", "postgres")))
    note = made.workload.kinds[0].transaction.steps[1].do
    async with made.databases["shop"].session() as connection:
        counts = made.databases["shop"].points.counts
        before, connection.abandon = counts["round_trips"], ("ROLLBACK",)
        await run_action(connection, ["BEGIN"], note, {"op_id": "op", "basket": THREE, "remaining": 0})
        assert counts["round_trips"] == before + 1


def test_a_returned_column_may_repeat_the_list_but_not_hide_it(workload_of):
    pick = workload_of(FILE.replace("ENGINE", "postgres")).kinds[0].transaction.steps[0].do
    assert items(pick, {"basket": Typed(THREE, "jsonb")}) == items(pick, {"basket": THREE})
    for value in (None, 3, "text", "[1]", '[{"sku": [1]}]'):
        with pytest.raises(Invalid, match="a column named basket, which hides the list"):
            items(pick, {"basket": value})
