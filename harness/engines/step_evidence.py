"""The steps' `evidence` queries: which operations the user's own tables show to be in effect."""

from collections import Counter
from collections.abc import Iterator, Mapping

from coordinators.model import Invalid, Step
from harness.engines.engine import StoreDatabase
from harness.engines.wire import as_text
from workloads.errors import InputError
from workloads.model import Kind, Workload

Found = dict[tuple[int, int], Counter[str]]  # by kind and step, how often each id was returned


class StepEvidence:
    def __init__(self, workload: Workload, stores: Mapping[str, StoreDatabase]) -> None:
        self._workload = workload
        self._stores = stores
        self._before: Found = {}

    async def begin(self) -> None:
        """Rows that are there before any load belong to no operation."""
        try:
            self._before = await self.read_all()
        except Invalid as mistake:
            raise InputError(f"{self._workload.source}: {mistake}") from None

    async def read_all(self) -> Found:
        return {key: ids for name in self._stores for key, ids in (await self.read(name)).items()}

    async def read(self, store: str) -> Found:
        found, answers = Found(), dict[str, Counter[str]]()
        for kind, step in self._steps(store):
            key, sql = (kind.transaction.index, step.index), kind.evidence[step.index]
            if sql not in answers:
                answers[sql] = await self._ask(step, sql)
            found[key] = answers[sql] - self._before.get(key, Counter())
        return found

    def _steps(self, store: str) -> Iterator[tuple[Kind, Step]]:
        for kind in self._workload.kinds:
            for step in kind.transaction.all_steps:
                if step.store == store and step.index in kind.evidence:
                    yield kind, step

    async def _ask(self, step: Step, sql: str) -> Counter[str]:
        try:
            rows = await self._stores[step.store].query(sql)
        except Invalid as mistake:
            raise Invalid(f'step "{step.name}", evidence: the server said: {mistake}') from None
        if rows and len(rows[0]) != 1:
            raise Invalid(f'step "{step.name}", evidence: must return one column, the operation\'s id')
        ids = (as_text(id) if isinstance(id, bytes) else str(id) for (id,) in rows)
        return Counter(id.rstrip(" \0").encode(errors="replace").decode() for id in ids)
