"""With synchronous standbys, fail over each store and the log at every point of a protocol.

    python benchmarks/failover.py PROTOCOL [--stall] [--point POINT ...] [--set KEY=VALUE ...]

A trial has one point of the crash matrix, at which its three servers fail over in turn. With --stall, the
link to the standby is cut at the point, and the failover comes after more than `tuning.call_timeout`.
"""

import argparse
import asyncio
import sys
from dataclasses import replace
from pathlib import Path

from harness.analysis.reading.saved import read_history
from harness.analysis.trial import analyse_trial
from harness.commands.signals import run_to_end
from harness.runner import records
from harness.runner.matrix import crash_scenario
from harness.runner.run import recorded
from harness.runner.shared import Options, Shared, open_shared
from harness.runner.trial import LiveTrial, open_trial
from harness.scenario.file import load_scenario
from harness.scenario.model import REPLICA, Fault, Plan, Scenario
from harness.systems.needs import needed_servers
from harness.systems.table import CATALOG

SERVERS = ("postgres", "log", "mysql")
SETS = [
    *(f"server.{name}.replica.mode=sync" for name in SERVERS),
    *("tuning.call_timeout=1100ms", "load.timeout=10s"),
]
AFTERMATH_S = 0.3  # of load, once the last standby has taken over
STALL_S = 1.25
LONGEST_S = 90.0


async def take_turns(trial: LiveTrial, faults: tuple[Fault, ...], stall: bool) -> None:
    *arranged, crash = faults

    def inflict(fault: Fault) -> asyncio.Task[None]:
        at_s = trial.now_s() - trial.plan.setting.load.warmup_s
        return trial.inflict(replace(fault, at_s=round(max(at_s, fault.at_s), 3)))

    turn = trial.number % len(SERVERS)
    for server in SERVERS[turn:] + SERVERS[:turn]:
        strikes = list(map(inflict, arranged))
        if stall:
            cut = inflict(Fault("partition", REPLICA + server, crash.at_s, point=crash.point))
            while not (trial.faults[-1][1].fired or cut.done()):
                await asyncio.sleep(0.01)
            await asyncio.sleep(STALL_S)
        strikes.append(inflict(Fault("failover", server, crash.at_s, point=None if stall else crash.point)))
        await asyncio.wait(strikes)
    await asyncio.sleep(AFTERMATH_S)
    trial.enough.set()


async def is_consistent(shared: Shared, plan: Plan, number: int, stall: bool) -> bool:
    setting = replace(plan.setting, faults=(), load=replace(plan.setting.load, duration_s=LONGEST_S))
    async with open_trial(shared, replace(plan, setting=setting), number, breakable=True) as trial:
        trial.begin(observed=True)
        trial.watch(take_turns(trial, plan.setting.faults, stall))
        await trial.finish(await shared.generator.drive(trial.job(), trial.enough, trial.feed))
    summary = analyse_trial(read_history(trial.folder)).summary
    failovers = sum(bool(fault.fired and fault.standby) for fault in summary.faults)
    said = f"{summary.verdict}, {failovers} failovers, {summary.lost_writes} lost writes. {summary.why}"
    print(f"{number} {plan.protocol} at {plan.labels['point']}: {said}", flush=True)
    return (summary.verdict, failovers, summary.lost_writes) == ("consistent", len(SERVERS), 0)


async def run(scenario: Scenario, folder: Path, stall: bool, results: list[bool]) -> None:
    async with open_shared(folder, needed_servers(scenario.plans), {}, Options(), print) as shared:
        with recorded(folder, records.describe_run(scenario, "crash", shared.servers)):
            for number, plan in enumerate(scenario.plans, 1):
                results.append(await is_consistent(shared, plan, number, stall))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol")
    parser.add_argument("--stall", action="store_true")
    parser.add_argument("--point", action="append", default=[])
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()
    written = load_scenario(
        "crash-matrix", catalog=CATALOG, protocols=[asked.protocol], sets=SETS + asked.set
    )
    folder, results = records.new_folder(None, f"failover-{asked.protocol}"), list[bool]()
    run_to_end(run(crash_scenario(written, asked.point), folder, asked.stall, results))
    print(f"{sum(results)} of {len(results)} trials were consistent through every failover: {folder}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
