"""Deletes audit entries that are older than AUDIT_RETENTION_DAYS."""

from queuedeck.duties import Duty, Turn
from queuedeck.services import audit


def run(turn: Turn) -> None:
    audit.prune()


DUTY = Duty(run, every=3600, missed="Old audit entries are not being deleted.")
