"""Runs jobs under faults, on servers of its own, and checks that every guarantee held."""

import argparse
import sys
import time

from tests.chaos.checker import CHECKS
from tests.chaos.command import positive, report, run_in_scratch
from tests.chaos.plants import PLANTS
from tests.chaos.report import figures
from tests.chaos.run import run_chaos
from tests.chaos.servers import TOPOLOGIES
from tests.chaos.stage import Aborted


def chaos(directory, **options):
    began = time.monotonic()
    try:
        evidence = run_chaos(directory, **options)
    except Aborted:
        print(f"The run did not end within {options['time_limit']} s.")
        return False
    print(f"Seed {options['seed']} ended after {time.monotonic() - began:.0f} s.\n")
    for heading, counts in figures(evidence).items():
        print(f"{heading}:", ", ".join(f"{name} {n:,}" for name, n in sorted(counts.items())))
    print()
    held = [report(check, list(check(evidence))) for check in CHECKS]
    return all(held)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--jobs", type=positive, default=200_000, help="at least so many: 200000")
    parser.add_argument("--rounds", type=positive, default=10, help="of all faults, at least: 10")
    parser.add_argument("--topology", choices=TOPOLOGIES, default="single", help="of Redis: single")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time-limit", type=positive, default=900, help="in seconds: 900")
    parser.add_argument("--plant", choices=PLANTS, help="break the engine, to see it caught")
    return run_in_scratch(chaos, **vars(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
