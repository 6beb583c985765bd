"""An action that Redis leaves midway says how far it came."""

import pytest

from queuecore.errors import RedisUnavailable
from queuecore.ops.manage import cleaning, jobs, pending_actions
from queuedeck.duties import Turn, retention
from queuedeck.models import AuditEntry
from queuedeck.services.actions import ask_first, perform
from tests.queuecore.ops.helpers import fill, nonzero_counts


def failing_after(script, calls):
    made = []

    def run(queue, *arguments):
        if len(made) == calls:
            raise RedisUnavailable
        if '"peek"' not in arguments[0]:
            made.append(arguments)
        return (yield from script(queue, *arguments))

    return run


def test_a_drain_counts_what_it_deleted_and_can_be_confirmed_again(caller, queue, monkeypatch):
    fill(queue, 25)
    monkeypatch.setattr(cleaning, "SLICE_JOBS", 10)
    confirmed = {"confirmation": ask_first(caller, "drain_queue", "jobs").confirmation}
    with monkeypatch.context() as outage:
        outage.setattr(cleaning, "SWEEP", failing_after(cleaning.SWEEP, 2))
        with pytest.raises(RedisUnavailable, match="after at least 20 jobs"):
            perform(caller, "drain_queue", "jobs", arguments=confirmed)
    entry = AuditEntry.objects.get(action="drain_queue")
    assert (entry.outcome, entry.count) == ("failed", 20)
    queue.add("late")
    assert perform(caller, "drain_queue", "jobs", arguments=confirmed).count == 5
    assert nonzero_counts(queue) == {"waiting": 1}


def test_a_cancel_says_that_descendants_may_be_left_and_a_duty_takes_them(
    caller, queue, monkeypatch
):
    queue.add_flow({"name": "p", "job_id": "p", "children": [{"name": "c"}]})
    monkeypatch.setattr(pending_actions, "MAX_WAIT_MS", 0)
    with monkeypatch.context() as outage:
        outage.setattr(jobs, "CHANGE", failing_after(jobs.CHANGE, 1))
        with pytest.raises(RedisUnavailable, match="cancelled, but perhaps not all its descendant"):
            perform(caller, "cancel_job", "jobs", "p")
    assert nonzero_counts(queue) == {"cancelled": 1, "waiting": 1}
    retention.run(Turn())
    assert nonzero_counts(queue) == {"cancelled": 2}
