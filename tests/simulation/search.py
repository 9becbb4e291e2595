"""Runs many seeds and adds up what happened."""

from collections import Counter
from dataclasses import dataclass, field

from coordinators.twophase.steps import first_calls
from tests.simulation.judge import FAILURES, judge, outcome
from tests.simulation.schedule import FAULTS, draw, protocol_of
from tests.simulation.world import simulate

CALLS_FIRST = "with calls first"
STANDBYS = ("with a sync standby", "with an async standby")


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)  # by protocol and row
    findings: list = field(default_factory=list)  # each a protocol, a seed, a word and why

    def add(self, other):
        self.counts += other.counts
        self.findings += other.findings

    def table(self):
        protocols = list(dict.fromkeys(protocol for protocol, _ in self.counts))
        sections = {
            "": ["schedules", "with two coordinators", "with a short retention", *STANDBYS, CALLS_FIRST],
            "operations": ["committed", "rejected", "aborted", "unknown", "parked", "lost a write"],
            "faults that struck": FAULTS,
            "schedules that failed": FAILURES,
        }
        lines = [" " * 26 + "".join(f"{name:>20}" for name in (*protocols, "all"))]
        for heading, rows in sections.items():
            if heading:
                lines.append(heading)
            for row in rows:
                counts = [self.counts[protocol, row] for protocol in protocols]
                lines.append(f"  {row:24}" + "".join(f"{count:20,}" for count in (*counts, sum(counts))))
        return "\n".join(lines)


def search(seeds, protocol=None, features=()):
    """With no `protocol`, the real ones take turns."""
    tally, runs = Tally(), []
    for seed in seeds:
        run = simulate(draw(protocol or protocol_of(seed), seed, features))._replace(timeline=[])
        tally.counts.update((run.schedule.protocol, row) for row in _rows(run))
        runs.append(run)
    for run, word, why in judge(runs):
        tally.findings.append((run.schedule.protocol, run.schedule.seed, word, why))
        tally.counts[run.schedule.protocol, word] += 1
    return tally


def _rows(run):
    schedule = run.schedule
    yield from ("schedules", *run.fired, *map(outcome, run.answers.values()))
    yield from ("parked" for _ in run.parked)
    yield from ("lost a write" for _ in run.lost)
    if len(schedule.layout.coordinators) > 1:
        yield "with two coordinators"
    if schedule.prunes:
        yield "with a short retention"
    if any(first_calls(operation.transaction) for operation in run.operations.values()):
        yield CALLS_FIRST
    if schedule.replica:
        yield STANDBYS[0] if schedule.replica.synchronous else STANDBYS[1]
