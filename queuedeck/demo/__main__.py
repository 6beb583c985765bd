"""One of the demo's two worker processes: `python -m queuedeck.demo web|batch URL PREFIX`."""

import logging
import os
import sys
from functools import partial
from random import Random

from queuecore import Connection
from queuecore.worker import Worker
from queuedeck.demo import handlers, orders, rushes, traffic


def main(part: str, url: str, prefix: str) -> None:
    # Jobs fail here on purpose, and the place to read about that is the console.
    logging.getLogger("queuecore").setLevel(logging.CRITICAL)
    worker = Worker(url, prefix=prefix, name=f"{part}-1:{os.getpid()}", grace=0)
    if part == "web":
        handlers.register_web(worker)
        orders.register(worker)
        connection = Connection(url, prefix=prefix)
        worker.every(1, partial(traffic.add_traffic, connection, Random()))
        worker.every(rushes.EVERY_SECONDS, rushes.next_rush(connection, Random()))
    else:
        handlers.register_batch(worker)
    worker.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
