"""Sends alerts to their channels. It is apart from the checks, which a slow channel would delay."""

from queuedeck.duties import Duty, Turn
from queuedeck.services.alerts import delivery


def run(turn: Turn) -> None:
    delivery.deliver(turn.held)


DUTY = Duty(run, every=2, missed="Alerts are not being sent.")
