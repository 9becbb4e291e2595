"""A workload's evidence and invariants, which a crashed service is held to beside the comparison of rows."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from harness.engines.invariants import Invariants
from harness.engines.reading import read_with_retries
from harness.engines.step_evidence import StepEvidence
from harness.runfolder.crashes import Episode
from harness.runfolder.records import Trial
from harness.runfolder.tables import CLIENTS, EVENTS
from harness.runner.crashes.bench import Bench
from harness.runner.crashes.lessons import outcome_of
from harness.runner.evidence import Effects, half_done, read_holdings
from harness.scenario.model import Plan
from harness.service.calls import Call


class WorkloadChecks:
    def __init__(self, plan: Plan, bench: Bench) -> None:
        self._workload = plan.setting.workload
        self._has_steps = bool(self._workload.kinds)
        self._bench = bench
        self._databases = bench.deployment.databases
        self._invariants = Invariants(self._workload, self._databases.stores)
        self._evidence = StepEvidence(self._workload, self._databases.stores)

    async def begin(self) -> None:
        await read_with_retries(self._invariants.begin)

    async def before_request(self) -> None:
        await read_with_retries(self._evidence.begin)

    async def is_half_done(self, trial: Trial, call: Call, episode: Episode) -> bool:
        """Evidence also shows the stores that have no log to read."""
        if not self._has_steps:
            return False
        clients = _clients(call, episode)
        effects = Effects(self._workload, self._evidence, clients)
        found = [await effects.read(store) for store in self._databases.stores.values()]
        return half_done(trial, clients, self._without_earlier(pa.concat_tables(found), call))

    async def read(self, trial: Trial, call: Call, episode: Episode, *, settled: bool) -> dict[str, pa.Table]:
        """Give the trial its evidence, and return its tables."""
        clients, trial.settled = _clients(call, episode), settled
        trial.unjudged += self._unchecked(trial, call)

        def is_half_done(witnesses: pa.Table) -> bool:
            return self._has_steps and half_done(trial, clients, self._without_earlier(witnesses, call))

        effects = Effects(self._workload, self._evidence, clients)
        found = await read_holdings(self._databases, self._invariants, effects, {}, is_half_done)
        trial.evidence = found.evidence(EVENTS.empty_table())
        for branch in trial.evidence.prepared:
            branch.op_id = call.op_id
        return {"clients": clients, "witnesses": self._without_earlier(found.witnesses, call)}

    def _unchecked(self, trial: Trial, call: Call) -> list[str]:
        """The steps on a store that has no log to read, and no evidence either."""
        seen = {*self._bench.taps.traffic.wires, *trial.apis}
        return [
            f'nothing checks the step "{step.name}": "{step.store}" has no log to read, so give it evidence'
            for step in trial.kinds[call.kind].steps
            if step.writes and not step.evidence and step.store not in seen
        ]

    def _without_earlier(self, witnesses: pa.Table, call: Call) -> pa.Table:
        """An API store keeps its witnesses of the operations that this service was sent before."""
        earlier = pa.array(sorted(self._bench.sent - {call.op_id}), pa.string())
        return witnesses.filter(pc.invert(pc.is_in(witnesses["op_id"], earlier)))


def _clients(call: Call, episode: Episode) -> pa.Table:
    """A no to a request that was sent again does not say what became of the first."""
    answer, resends = episode.answers[-1], len(episode.answers) - 1
    unsure = resends and answer.told == "no" and not answer.outcome
    row = {
        "op_id": call.op_id,
        "kind": call.kind,
        "scheduled_s": 0.0,
        "sent_s": 0.0,
        "answered_s": episode.answered_s,
        "outcome": "unknown" if unsure else outcome_of(answer),
        "reason": "" if answer.status is None else f"status {answer.status}",
        "resends": resends,
        "params": json.dumps(call.params),
    }
    return pa.Table.from_pylist([row], CLIENTS)
