"""Resumes bulk operations whose process has died, and forgets old ones and old questions."""

from datetime import timedelta

from django.utils import timezone

from queuedeck.duties import Duty, Turn
from queuedeck.models.operations import Operation
from queuedeck.services.actions import confirming
from queuedeck.services.bulk import runner

KEPT_FOR = timedelta(days=30)  # The audit log has its own retention.


def run(turn: Turn) -> None:
    waiting = list(runner.unheld().values_list("pk", flat=True))
    while waiting and turn.held():
        # They take turns, so that a huge one does not hold up the rest.
        operation = runner.take_turn(waiting.pop(0), runner.TURN_SECONDS)
        if operation and not operation.error:
            waiting.append(operation.pk)
    confirming.prune()
    old = Operation.objects.filter(finished_at__lt=timezone.now() - KEPT_FOR)
    if old.exists():
        old.delete()


DUTY = Duty(
    run,
    every=5,
    missed="After a restart, a bulk operation resumes only once someone opens it.",
    changes_queues=True,
)
