"""Relays the committed jobs that their own process could not add to Redis."""

from queuedeck.duties import Duty, Turn
from queuedeck.enqueue import outbox


def run(turn: Turn) -> None:
    outbox.sweep(turn.held)


DUTY = Duty(
    run, every=2, missed="Jobs left in the outbox are not being relayed.", changes_queues=True
)
