"""What the commands for the chaos run, the soak and the upgrade share."""

import shutil
import signal
import tempfile
from pathlib import Path


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def run_in_scratch(has_held, **options):
    """Calls it with a new directory, which stays if it fails. Returns the exit status."""
    # A shell's background job ignores SIGINT, and so would each worker while it starts.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"The evidence and the logs are in {directory}.", flush=True)
    try:
        if not has_held(directory, **options):
            return 1
    except KeyboardInterrupt:
        return "Stopped."
    shutil.rmtree(directory)
    return 0


def report(check, violations):
    """Prints a check's verdict, and returns whether it held."""
    verdict = f"FAILED {len(violations):,} times" if violations else "held"
    print(verdict, check.__doc__, sep="  ", flush=True)
    for violation in violations[:5]:
        print(f"    {violation}")
    return not violations
