"""Scans large Redis servers for queues, once for all processes."""

from queuedeck.connections import connection_settings
from queuedeck.duties import Duty, Turn
from queuedeck.services.known_queues import known_queues


def run(turn: Turn) -> None:
    for alias in connection_settings():
        if turn.held():
            known_queues(alias).scan_and_share()


DUTY = Duty(run, every=5, missed="Each web process scans Redis for queues by itself.")
