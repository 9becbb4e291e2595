"""The user's invariants, checked on the user's own tables."""

from collections.abc import Mapping, Sequence
from decimal import MAX_PREC, Decimal, InvalidOperation, localcontext
from itertools import islice
from typing import Any

from coordinators.model import Failed, Invalid
from harness.engines.engine import StoreDatabase
from harness.engines.offenders import cell_text
from harness.runfolder.records import InvariantRecord, OffendingRow
from workloads.errors import InputError
from workloads.model import Invariant, Workload

SHOWN_ROWS = 3
KEPT_ROWS = 20
FLOAT_TOLERANCE = Decimal("1e-9")  # relative; a sum of floats depends on their order

_Row = tuple[str, tuple[str | None, ...]]  # a store, and the cells that it returned


class Invariants:
    def __init__(
        self, workload: Workload, stores: Mapping[str, StoreDatabase], totals: Mapping[str, Decimal] = {}
    ) -> None:
        self._workload = workload
        self._stores = stores
        self.totals = dict(totals)  # as `begin` read them

    async def begin(self) -> None:
        """Read the totals. An invariant that fails before any load is the file's mistake."""
        for invariant in self._workload.invariants:
            if invariant.kind == "constant_sum":
                self.totals[invariant.name], *_ = await self._total(invariant)
            elif not (record := await self._judge(invariant)).holds:
                raise self._error(invariant, f"does not hold right after setup: {record.detail}")

    async def judge(self, settled: bool) -> list[InvariantRecord]:
        """Raises if a query fails."""
        if not settled:
            return self.unjudged("work was unfinished")
        return [await self._judge(invariant) for invariant in self._workload.invariants]

    async def read(self) -> list[InvariantRecord]:
        """After a trial: one that cannot be read is left unjudged, and costs the others nothing."""
        records = []
        for invariant in self._workload.invariants:
            try:
                records.append(await self._judge(invariant, strict=True))
            except (InputError, Failed) as error:
                cause = str(error).removeprefix(str(self._error(invariant, "")))
                records.append(InvariantRecord(name=invariant.name, holds=None, detail=cause))
        return records

    def unjudged(self, why: str) -> list[InvariantRecord]:
        return [InvariantRecord(name=each.name, holds=None, detail=why) for each in self._workload.invariants]

    async def _judge(self, invariant: Invariant, *, strict: bool = False) -> InvariantRecord:
        if invariant.kind == "constant_sum":
            before, (after, inexact, numbers) = self.totals[invariant.name], await self._total(invariant)
            if strict and not numbers and not before:
                raise self._error(invariant, "every query gave NULL; if that means 0, write coalesce(..., 0)")
            change = after - before
            holds = abs(change) <= (FLOAT_TOLERANCE * inexact)
            detail = f"{before:f} before, {after:f} after"
            return InvariantRecord(
                name=invariant.name, holds=holds, detail=detail, amount=0 if holds else float(change)
            )
        rows = await self._cells(invariant, invariant.queries)
        if invariant.kind == "each":
            rows = await self._missing(invariant, rows)
        first = [OffendingRow(store=store, cells=list(cells)) for store, cells in rows[:KEPT_ROWS]]
        shown = (f"{row.store}: {', '.join('NULL' if c is None else c for c in row.cells)}" for row in first)
        detail = "; ".join(islice(shown, SHOWN_ROWS))
        return InvariantRecord(
            name=invariant.name, holds=not rows, detail=detail, amount=len(rows), rows=first
        )

    async def _cells(self, invariant: Invariant, queries: Mapping[str, str]) -> list[_Row]:
        return [
            (store, tuple(map(cell_text, row)))
            for store, query in queries.items()
            for row in await self._rows(invariant, store, query)
        ]

    async def _missing(self, invariant: Invariant, rows: list[_Row]) -> list[_Row]:
        """Those of `rows` that no query of `is_in` returns, each once."""
        among = await self._cells(invariant, invariant.is_in)
        widths = {len(cells): f"each.{store}" for store, cells in rows}
        widths |= {len(cells): f"is_in.{store}" for store, cells in among}
        if len(widths) > 1:
            said = " and ".join(f"{key} returns {width}" for width, key in widths.items())
            raise self._error(invariant, f"all its queries must return as many columns, but {said}")
        known = {cells for _, cells in among}
        return list(dict.fromkeys(row for row in rows if row[1] not in known))

    async def _total(self, invariant: Invariant) -> tuple[Decimal, Decimal, int]:
        """The sum over the stores, the size of its parts that are floats, and how many are not NULL."""
        total = inexact = Decimal(0)
        numbers = 0
        for store in invariant.queries:
            rows = await self._rows(invariant, store, invariant.queries[store])
            try:
                ((value,),) = rows
                part = Decimal(0 if value is None else value)
            except (ValueError, TypeError, InvalidOperation):
                part = Decimal("NaN")
            if not part.is_finite():
                raise self._error(invariant, f"the query for {store} must return one row with one number")
            with localcontext(prec=MAX_PREC):
                total += part
            inexact += abs(part) if isinstance(value, float) else 0
            numbers += value is not None
        return total, inexact, numbers

    async def _rows(self, invariant: Invariant, store: str, query: str) -> Sequence[Sequence[Any]]:
        try:
            return await self._stores[store].query(query)
        except Invalid as mistake:
            raise self._error(invariant, f"in {store}, the server said: {mistake}") from None

    def _error(self, invariant: Invariant, cause: str) -> InputError:
        return InputError(f'{self._workload.source}: invariant "{invariant.name}": {cause}')
