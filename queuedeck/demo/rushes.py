"""Now and then a queue gets more jobs than its worker can take, so an alert fires and resolves."""

from collections.abc import Callable
from itertools import cycle
from random import Random

from queuecore import Connection
from queuedeck.demo import traffic

# Each takes about a minute to drain. They take turns, or their alerts would count as flapping.
SIZES = {"payments": 150, "media": 90, "reports": 60}
EVERY_SECONDS = 720
RULE = {"name": "Growing backlog", "when": "backlog", "above": 40, "for_ms": 5000}
RULE |= {"exclude": ["catalog"]}  # It always has one.


def next_rush(connection: Connection, random: Random) -> Callable[[], None]:
    turns = cycle(SIZES.items())

    def add() -> None:
        name, size = next(turns)
        connection.queue(name).add_bulk(traffic.jobs(name, size, random))

    return add
