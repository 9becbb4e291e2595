"""Runs seeded schedules of faults against the real protocols on in-memory servers, or replays one."""

import argparse
import gc
import sys
import time
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context

from harness.systems.table import SYSTEMS
from tests.simulation.judge import judge
from tests.simulation.schedule import FEATURES, PROTOCOLS, draw, protocol_of
from tests.simulation.search import Tally, search
from tests.simulation.shrinking import shrink
from tests.simulation.story import story
from tests.simulation.world import simulate

BATCH = 200


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def replay(seed, protocol, features=(), shrinks=False):
    run = simulate(draw(protocol or protocol_of(seed), seed, features))
    if shrinks and judge([run]):
        run = shrink(run)
    print(*story(run), sep="\n")
    findings = judge([run])
    print(f"{findings[0].word}: {findings[0].why}" if findings else "consistent")
    return findings


def run_many(seeds, protocol, features, processes):
    total, began_s = Tally(), time.perf_counter()
    batches = [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]
    gc.freeze()
    with ExitStack() as stack:
        each = (
            stack.enter_context(get_context("spawn").Pool(processes, gc.freeze)).imap
            if processes > 1
            else map
        )
        for tally in each(partial(search, protocol=protocol, features=features), batches):
            total.add(tally)
            for name, seed, word, why in tally.findings:
                having = "".join(f" --with {feature}" for feature in features)
                print(f"--protocol {name}{having} --seed {seed}: {word}: {why}", flush=True)
    print(total.table())
    took_s = time.perf_counter() - began_s
    print(f"seeds {seeds[0]} to {seeds[-1]}: {len(total.findings)} failed, in {took_s:.0f} s")
    return total.findings


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    controls = [name for name, system in SYSTEMS.items() if system.control]
    parser.add_argument("--seeds", type=positive, default=1000, help="how many schedules to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=positive, default=1)
    parser.add_argument("--seed", type=int, help="replay this one, and print its timeline")
    parser.add_argument("--protocol", choices=[*PROTOCOLS, *controls], help="else the real ones take turns")
    parser.add_argument(
        "--with",
        dest="features",
        action="append",
        default=[],
        choices=FEATURES,
        help="what every schedule must have",
    )
    parser.add_argument(
        "--shrink", action="store_true", help="if --seed fails, show the fewest faults that do"
    )
    options = parser.parse_args()
    if options.seed is not None:
        return bool(replay(options.seed, options.protocol, options.features, options.shrink))
    seeds = range(options.first, options.first + options.seeds)
    return bool(run_many(seeds, options.protocol, options.features, options.processes))


if __name__ == "__main__":
    sys.exit(main())
