"""What the interfaces derive from the declaration of each action."""

from collections import Counter

import pytest

from queuecore.commands import COMMANDS
from queuedeck.errors import Forbidden
from queuedeck.models import AuditEntry
from queuedeck.services.actions import all_actions, perform
from queuedeck.services.forms import form_class
from queuedeck.templatetags.queuedeck_links import buttons_in

ACTIONS = all_actions().values()


def test_a_command_is_one_action_and_agrees_with_it():
    assert max(Counter(name for action in ACTIONS for name in action.commands).values()) == 1
    for action in ACTIONS:
        for command in (COMMANDS[name] for name in action.commands):
            declared = (action.permission.value, action.subject, action.creates)
            assert (command.kind, command.subject, command.creates) == declared, command.name


def test_whatever_has_a_button_has_a_form_and_an_icon():
    for action in ACTIONS:
        if action.form or action.button or action.admin or action.key:
            assert form_class(action) and action.icon, action.name


def test_no_two_actions_share_a_key():
    assert max(Counter(action.key for action in ACTIONS if action.key).values()) == 1


@pytest.mark.parametrize(
    ("subject", "places", "labels"),
    [
        ("job", "menu", ["Change priority", "Duplicate", "Move", "Send signal", "Delete"]),
        ("queue", "menu", ["Drain", "Obliterate"]),
        ("scheduler", "row", ["Pause", "Resume", "Run now", "Edit"]),
        ("scheduler", "row page", ["Pause", "Resume", "Run now", "Edit", "Delete"]),
        ("worker", "row", ["Pause", "Resume", "Set concurrency", "Stop"]),
    ],
)
def test_buttons_are_where_they_are_declared(subject, places, labels):
    offered = [action.name for action in ACTIONS if action.subject == subject]
    drawn = buttons_in(places, offered, "jobs", "1").split("</button>")[:-1]
    assert [button.rpartition(">")[2] for button in drawn] == labels


def test_a_command_takes_descendants_as_its_action_does(
    caller, caller_for, make_user, queue, connection
):
    child = {"name": "part", "queue": "payroll", "job_id": "kid"}
    queue.add_flow({"name": "whole", "job_id": "top", "children": [child]})
    queue.cancel_job("top")
    retry = {"message": {"cmd": "retryJob", "jobId": "top", "state": "cancelled"}}

    limited = caller_for(make_user("admin", queues=["jobs"]))
    with pytest.raises(Forbidden, match="other jobs"):
        perform(limited, "run_command", "jobs", arguments=retry)
    assert connection.queue("payroll").get_job_state("kid") == "cancelled"

    assert perform(caller, "run_command", "jobs", arguments=retry).value["id"] == "top"
    assert connection.queue("payroll").get_job_state("kid") == "waiting"
    entries = AuditEntry.objects.filter(queue="jobs").values_list("action", "outcome", "count")
    assert list(entries) == [("retry_job", "done", 2), ("retry_job", "denied", None)]
