"""Clears up after holds and pauses on queues that BullMQ shares: see lua/include/tidy.lua."""

import time
from contextlib import suppress

from queuecore import ops
from queuecore.errors import UnsupportedQueue
from queuecore.ops.manage.tidying import tidy_queues
from queuedeck.connections import all_connections
from queuedeck.duties import Duty, Turn
from queuedeck.duties.surveys import on_each_connection, survey

EVERY = 5


def run(turn: Turn) -> None:
    """Stays for what falls due before the next run, since a hold must be cleared as it ends."""
    next_run = time.monotonic() + EVERY
    due: dict[tuple[str, str], float] = {}

    def tidy(alias: str, names: list[str]) -> None:
        connection = all_connections()[alias]
        with suppress(UnsupportedQueue):
            for name, seconds in ops.run(connection, tidy_queues, names).items():
                if (at := time.monotonic() + seconds) < next_run + 1:
                    due[alias, name] = at

    def tidy_surveyed(alias: str) -> None:
        glances = survey(turn, alias).queues
        tidy(alias, [name for name, glance in glances.items() if glance.needs_tidying])

    outage = on_each_connection(tidy_surveyed)
    while due and turn.held():
        alias, name = first = min(due, key=due.__getitem__)
        if (rest := due[first] - time.monotonic()) > 0:
            time.sleep(min(rest, 0.1))
        else:
            del due[first]
            tidy(alias, [name])
    if outage:
        raise outage


DUTY = Duty(
    run,
    every=EVERY,
    missed="Ended holds are not being cleared.",
    changes_queues=True,
)
