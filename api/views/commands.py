"""Commands: BullMQ's methods as messages."""

from dataclasses import dataclass
from typing import Any

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuecore.commands import COMMANDS
from queuedeck.api.base import ApiView, operation
from queuedeck.api.views.adding import refuse_idempotency_key
from queuedeck.auth.access import Caller
from queuedeck.services import fields
from queuedeck.services.actions import perform
from queuedeck.services.catalogue import ReasonSerializer


class EnvelopeSerializer(ReasonSerializer):
    queue = fields.CharField(max_length=2000, help_text="The queue that it acts on.")


class CommandSerializer(EnvelopeSerializer):
    takes_others = True  # For the docs. Each command checks its own arguments.
    cmd = fields.ChoiceField(choices=tuple(COMMANDS), help_text="Its arguments go beside it.")


@dataclass(frozen=True)
class CommandResult:
    payload: Any


class CommandView(ApiView):
    @operation(
        "run_command",
        CommandResult,
        further="the one for the command's kind of change",
        body=[CommandSerializer],
        example={"cmd": "getJobCounts", "queue": "emails"},
        present=lambda result: CommandResult(result.value),
    )
    def post(self, request: Request) -> Response:
        """Run one command, named by `cmd`. Its payload has BullMQ's shapes."""
        envelope = self.take(EnvelopeSerializer)
        if self.body.get("cmd") in ("add", "addBulk"):
            refuse_idempotency_key(request)
        caller = Caller(self.caller.user, "command", self.caller.token)
        arguments = {"message": self.body, "reason": envelope["reason"]}
        return self.answer(perform(caller, "run_command", envelope["queue"], arguments=arguments))


urlpatterns = [path("commands", CommandView.as_view(), name="run_command")]
