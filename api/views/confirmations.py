"""Asking what an action would do, and fixing its set of jobs."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.base import ApiView, operation
from queuedeck.services import fields
from queuedeck.services.actions import Question, all_actions, ask_first
from queuedeck.services.serializers import StrictSerializer, validate


class QuestionSerializer(StrictSerializer):
    action = fields.ChoiceField(
        choices=[name for name, action in all_actions().items() if action.selects is not None]
    )
    queue = fields.CharField(
        default=None, max_length=2000, help_text="Leave it out for a bulk action on every queue."
    )
    id = fields.CharField(
        default="", max_length=1024, help_text="The job, for `cancel_job` and `delete_job`."
    )
    arguments = fields.DictField(default=None, help_text="As the action itself will be given them.")
    confirmation = fields.CharField(
        default=None, help_text="To go on counting, if the last answer was not `complete`."
    )


class ConfirmationListView(ApiView):
    @operation(
        "create_confirmation",
        Question,
        further="the one that `action` needs",
        body=[QuestionSerializer],
        example={"action": "clean_queue", "queue": "emails", "arguments": {"state": "completed"}},
    )
    def post(self, request: Request) -> Response:
        """Ask what an action would do. No job is changed.

        Send the `confirmation` with the action within an hour, and it takes no other jobs than
        these.
        """
        given = validate(QuestionSerializer, self.body)
        arguments = {**(given["arguments"] or {}), "confirmation": given["confirmation"]}
        question = ask_first(self.caller, given["action"], given["queue"], given["id"], arguments)
        return self.respond(question)


urlpatterns = [path("confirmations", ConfirmationListView.as_view(), name="create_confirmation")]
