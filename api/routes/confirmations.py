"""Asking what an action would do, and fixing its set of jobs."""

from queuedeck.api.routing import Ask, Section
from queuedeck.auth.access import Permission
from queuedeck.services.actions import Question, all_actions, ask_first
from queuedeck.services.arguments import Choice, Object, Text, clean_arguments, object_schema

section = Section("Confirmations")
FIELDS = (
    Choice(
        "action",
        required=True,
        choices=[name for name, action in all_actions().items() if action.selects is not None],
    ),
    Text("queue", "Leave it out for a bulk action on every queue.", max_length=2000),
    Text("id", "The job, for `cancel_job` and `delete_job`.", default="", max_length=1024),
    Object("arguments", "As the action itself will be given them."),
    Text("confirmation", "To go on counting, if the last answer was not `complete`."),
)


@section.route(
    "POST",
    "/confirmations",
    permission=Permission.VIEW,
    further="the one that `action` needs",
    answers={200: Question},
    body=object_schema(FIELDS),
    example={"action": "clean_queue", "queue": "emails", "arguments": {"state": "completed"}},
)
def create_confirmation(ask: Ask) -> Question:
    """Ask what an action would do. No job is changed.

    Send the `confirmation` with the action within an hour, and it takes no other jobs than these.
    """
    given = clean_arguments(FIELDS, ask.body)
    arguments = {**(given["arguments"] or {}), "confirmation": given["confirmation"]}
    return ask_first(ask.caller, given["action"], given["queue"], given["id"], arguments)
