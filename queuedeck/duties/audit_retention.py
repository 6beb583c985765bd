"""Deletes audit entries that are older than AUDIT_RETENTION_DAYS."""

from queuedeck import audit
from queuedeck.duties import Duty, Turn


def run(turn: Turn) -> None:
    audit.prune()


DUTY = Duty(run, every=3600, missed="Old audit entries are not being deleted.")
