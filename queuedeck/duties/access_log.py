"""Records the changes to access that sent no signal, such as `QuerySet.update()` and raw SQL."""

from queuedeck.duties import Duty, Turn
from queuedeck.services.access_log.recording import record_all, unknown_actor


def run(turn: Turn) -> None:
    record_all(unknown_actor())


DUTY = Duty(run, every=30, missed="Changes to access made straight in the database are not logged.")
