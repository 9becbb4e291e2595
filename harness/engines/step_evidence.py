"""The steps' `evidence` queries: which operations the user's own tables show to be in effect."""

from collections import Counter
from collections.abc import Mapping

from coordinators.model import Invalid, Step, Verb
from harness.engines.engine import StoreDatabase
from harness.engines.wire import as_text
from workloads.errors import InputError
from workloads.model import EVIDENCE_KEYS, Workload
from workloads.sql_tables import tables_read

Found = dict[tuple[int, int, Verb], Counter[str]]  # by kind, step and verb, how often each id was returned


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
        for k, kind in enumerate(self._workload.kinds):
            for (s, verb), sql in kind.evidence.items():
                step = kind.transaction.all_steps[s]
                if step.store != store:
                    continue
                if sql not in answers:
                    answers[sql] = await self._ask(step, verb, sql)
                found[k, s, verb] = answers[sql]
                if verb is Verb.UNDO and self._subtracts(store, kind.evidence[s, Verb.DO], sql):
                    found[k, s, Verb.DO] = found[k, s, Verb.DO] + answers[sql]
        return {key: ids - self._before.get(key, Counter()) for key, ids in found.items()}

    def _subtracts(self, store: str, evidence: str, undo_evidence: str) -> bool:
        """Whether the first has already taken away what the second returns."""
        engine = self._workload.stores[store].engine
        return bool(tables_read(evidence, engine).subtracted & tables_read(undo_evidence, engine).counted)

    async def _ask(self, step: Step, verb: Verb, sql: str) -> Counter[str]:
        where = f'step "{step.name}", {EVIDENCE_KEYS[verb]}'
        try:
            rows = await self._stores[step.store].query(sql)
        except Invalid as mistake:
            raise Invalid(f"{where}: the server said: {mistake}") from None
        if rows and len(rows[0]) != 1:
            raise Invalid(f"{where}: must return one column, the operation's id")
        ids = (as_text(id) if isinstance(id, bytes) else str(id) for (id,) in rows)
        return Counter(id.rstrip(" \0").encode(errors="replace").decode() for id in ids)
