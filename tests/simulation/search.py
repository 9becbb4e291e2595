"""Runs many seeds and adds up what happened."""

from collections import Counter
from dataclasses import dataclass, field

from tests.simulation.judge import FAILURES, judge, outcome
from tests.simulation.schedule import FAULTS, protocol_of
from tests.simulation.world import simulate


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)  # by protocol and row
    findings: list = field(default_factory=list)

    def add(self, other):
        self.counts += other.counts
        self.findings += other.findings

    def table(self):
        protocols = list(dict.fromkeys(protocol for protocol, _ in self.counts))
        sections = {
            "": ["schedules", "with two coordinators", "with a short retention"],
            "operations": ["committed", "rejected", "aborted", "unknown"],
            "faults that struck": FAULTS,
            "schedules that failed": FAILURES,
        }
        lines = [" " * 26 + "".join(f"{name:>20}" for name in (*protocols, "all"))]
        for heading, rows in sections.items():
            lines += [heading] * bool(heading)
            for row in rows:
                counts = [self.counts[protocol, row] for protocol in protocols]
                lines.append(f"  {row:24}" + "".join(f"{count:20,}" for count in (*counts, sum(counts))))
        return "\n".join(lines)


def search(seeds, protocol=None):
    """With no `protocol`, the real ones take turns."""
    tally, runs = Tally(), []
    for seed in seeds:
        name = protocol or protocol_of(seed)
        run = simulate(name, seed)._replace(timeline=[])
        rows = ["schedules", *run.fired, *map(outcome, run.answers.values())]
        rows += ["with two coordinators"] * (len(run.schedule.layout.coordinators) > 1)
        rows += ["with a short retention"] * run.schedule.prunes
        tally.counts.update((name, row) for row in rows)
        runs.append(run)
    tally.findings = judge(runs)
    tally.counts.update((finding.protocol, finding.word) for finding in tally.findings)
    return tally
