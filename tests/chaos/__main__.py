"""Runs jobs under faults, on servers of its own, and checks that every guarantee held."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.checker import CHECKS, check
from tests.chaos.plants import PLANTS
from tests.chaos.report import figures
from tests.chaos.run import run_chaos
from tests.chaos.stage import Aborted


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--jobs", type=positive, default=200_000, help="at least so many: 200000")
    parser.add_argument("--rounds", type=positive, default=10, help="of all faults, at least: 10")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time-limit", type=positive, default=900, help="in seconds: 900")
    parser.add_argument("--plant", choices=PLANTS, help="break the engine, to see it caught")
    options = parser.parse_args()
    # A shell's background job ignores SIGINT, and so would each worker while it starts.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

    directory, began = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
    print(f"Seed {options.seed}. The ledger and the logs are in {directory}.", flush=True)
    try:
        evidence = run_chaos(directory, **vars(options))
    except Aborted:
        return f"The run did not end within {options.time_limit} s."
    except KeyboardInterrupt:
        return "Stopped."

    print(f"Ended after {time.monotonic() - began:.0f} s.\n")
    for heading, counts in figures(evidence).items():
        print(f"{heading}:", ", ".join(f"{name} {n:,}" for name, n in sorted(counts.items())))
    print()
    violations = check(evidence)
    for one in CHECKS:
        found = violations.get(one, [])
        print(f"FAILED {len(found):,} times" if found else "held", one.__doc__, sep="  ")
        for violation in found[:5]:
            print(f"    {violation}")
    if violations:
        return 1
    shutil.rmtree(directory)
    return 0


if __name__ == "__main__":
    sys.exit(main())
