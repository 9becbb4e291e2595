"""The rule for a torn read, on stores whose contents the test sets."""

from pathlib import Path

import pytest

from harness.engines.model import Witness
from harness.runner.reader import Reader
from workloads.loader import load_workload

WALLET = load_workload("wallet.toml", base=Path(__file__).parents[2] / "support")
DEBIT, REFUND, CREDIT = (0, "do"), (0, "undo"), (1, "do")


class Store:
    def __init__(self, actions):
        self.rows = [Witness(id, "op", 0, *action) for id, action in enumerate(actions, 1)]

    async def witnesses(self, *, after=None, op_ids=(), limit):
        return [row for row in self.rows if row.op_id in op_ids or (after is not None and row.id > after)]


@pytest.mark.parametrize(
    ("bank", "wallets", "bank_first", "wallets_first"),
    [
        ([DEBIT], [CREDIT], False, False),
        ([DEBIT], [], True, False),  # read second, the debit may simply be newer
        ([], [CREDIT], False, True),
        ([DEBIT, REFUND], [], False, False),
        ([DEBIT, REFUND], [CREDIT], False, True),
    ],
)
async def test_only_what_the_earlier_store_shows_can_be_missed(bank, wallets, bank_first, wallets_first):
    reader = Reader(WALLET, {"bank": Store(bank), "wallets": Store(wallets)})
    assert [await reader._is_torn(pair) for pair in reader._pairs] == [bank_first, wallets_first]


async def test_an_old_half_done_operation_is_not_forgotten():
    bank, wallets = Store([DEBIT]), Store([])
    reader = Reader(WALLET, {"bank": bank, "wallets": wallets})
    assert await reader._is_torn(reader._pairs[0])
    bank.rows += [Witness(id, f"other-{id}", 0, *DEBIT) for id in range(2, 500)]
    wallets.rows += [Witness(id, f"other-{id}", 0, *CREDIT) for id in range(2, 500)]
    assert [await reader._is_torn(reader._pairs[0]) for _ in range(3)] == [True] * 3
    wallets.rows.append(Witness(1, "op", 0, *CREDIT))
    assert not await reader._is_torn(reader._pairs[0])
