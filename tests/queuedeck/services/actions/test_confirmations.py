"""What was confirmed is what happens, through pages, the admin and REST alike."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest

from queuecore import ops
from queuecore.errors import Conflict, InvalidInput, RedisUnavailable
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.manage.jobs import change_jobs
from queuecore.ops.manage.retention import get_retention
from queuedeck.errors import Forbidden
from queuedeck.models import AuditEntry
from queuedeck.models.operations import Confirmation, Operation, OperationChunk
from queuedeck.services.actions import ask_first, confirming, perform
from queuedeck.services.bulk import changing, runner, snapshot
from queuedeck.services.queries import matching
from queuedeck.templatetags.queuedeck_links import action_url
from tests.api.client import Api
from tests.dashboard.helpers import HTMX, said, submit
from tests.queuecore.ops.helpers import (
    claim,
    complete_next,
    fail_next,
    fill,
    finish_all,
    nonzero_counts,
)
from tests.queuecore.ops.test_selections import next_millisecond
from tests.queuedeck.admin.test_admin import act, answer
from tests.queuedeck.services.queries.helpers import finished

WEEK_MS = 7 * 86_400_000


class Pages:
    def __init__(self, client):
        self.client = client

    def ask(self, name, target="", **fields):
        """Returns the question. `fields` are in the API's units."""
        query = {key: fields.pop(key) for key in ("q", "state") if "bulk" in name and key in fields}
        self.request = name, "jobs", target
        self.fields, self.query = typed(name, fields), query
        preview = {**query, "step": "preview"}
        return self._shown(submit(self.client, *self.request, query=preview, **self.fields))

    def confirm(self):
        """Returns whether it was done, and what was said."""
        sent = submit(self.client, *self.request, query=self.query, **self.fields)
        return (True, said(sent)) if sent.status_code == 204 else (False, self._shown(sent))

    def _shown(self, response):
        self.fields["asked"] = re.search(r'name="asked" value="(.*?)"', response.text)[1]
        return said(response)


class Admin:
    def __init__(self, client):
        self.client = client

    def ask(self, name, target="", **fields):
        if "bulk" in name:
            query = "?queue=jobs" + "".join(f"&{key}={value}" for key, value in fields.items())
            single = f"{name.removeprefix('bulk_')}_job"
            self.page = act(self.client, "job", single, ("jobs", "1"), query=query, select_across=1)
        else:
            opened = act(self.client, "job" if target else "queue", name, ("jobs", target))
            # With no `asked`, the values come back with their question.
            self.page = answer(self.client, opened, asked="", **typed(name, fields))
        return said(self.page)

    def confirm(self):
        self.page = answer(self.client, self.page)
        if self.page.status_code != 302:
            return False, said(self.page)
        listed = self.client.get("/admin/").text
        return True, unescape(re.search(r'<li class="(?:success|error)">(.*?)</li>', listed)[1])


class Rest:
    ROUTES = {
        "clean_queue": ("POST", "/clean"),
        "drain_queue": ("POST", "/drain"),
        "obliterate_queue": ("DELETE", ""),
        "set_retention": ("PUT", "/retention"),
        "cancel_job": ("POST", "/jobs/{}/cancel"),
        "delete_job": ("DELETE", "/jobs/{}"),
    }

    def __init__(self, client):
        self.api = Api(client)

    def ask(self, name, target="", **fields):
        self.request = {"action": name, "queue": "jobs", "id": target, "arguments": fields}
        self.token = None
        return self._ask()

    def _ask(self):
        found = self.api.post("/confirmations", {**self.request, "confirmation": self.token})
        self.token = found["confirmation"]
        return found["text"]

    def confirm(self):
        name, body = self.request["action"], self.request["arguments"]
        body = {**body, "confirmation": self.token}
        if "bulk" in name:
            body |= {"action": name.removeprefix("bulk_"), "queue": "jobs"}
            sent = self.api.send("POST", "/operations", body)
        else:
            method, path = self.ROUTES[name]
            url = f"/queues/jobs{path.format(self.request['id'])}"
            parts = {"query_params": body} if method == "DELETE" else {"body": body}
            sent = self.api.send(method, url, **parts)
        if sent.status_code == 409:
            return False, f"{sent.json()['detail']} {self._ask()}"
        assert sent.status_code < 300, sent.text
        return True, AuditEntry.objects.filter(queue="jobs").latest("pk").detail


def typed(name, fields):
    own = {"typed_name": "jobs"} if name == "obliterate_queue" else {}
    return own | {k: f"{v}ms" if k.endswith("_ms") else v for k, v in fields.items()}


@pytest.fixture(params=[Pages, Admin, Rest])
def front(request, session_client, token_client, administrator, monkeypatch):
    monkeypatch.setattr(runner, "INLINE_SECONDS", 60)
    make = token_client if request.param is Rest else session_client
    return request.param(make(administrator))


def age(raw, queue, state, ids):
    raw.zadd(ops.ref(queue).key(state), dict.fromkeys(ids, 1))


def family(queue, number=0, children_in="parts", **child):
    children = [
        {"name": name, "queue": children_in, "job_id": f"{name}-{number}", **child}
        for name in ("wanted", "other")
    ]
    queue.add_flow({"name": "wanted", "job_id": f"parent-{number}", "children": children})


def test_clean_deletes_the_ten_that_it_asked_about(front, queue, raw):
    ids = [job.id for job in fill(queue, 50)]
    finish_all(queue)
    age(raw, queue, "completed", ids[40:])
    question = front.ask("clean_queue", state="completed", grace_ms=WEEK_MS)
    assert "Delete 10 completed jobs older than 7 days from jobs?" in question
    age(raw, queue, "completed", ids[:40])
    assert front.confirm() == (True, "Deleted 10 completed jobs.")
    assert set(ops.run(queue, list_ids, "completed").items) == set(ids[:40])
    assert AuditEntry.objects.get().count == 10


@pytest.mark.parametrize("name", ["drain_queue", "bulk_delete"])
def test_jobs_that_are_added_retried_or_promoted_meanwhile_stay(front, queue, node, raw, name):
    queue.add("failed", job_id="f")
    fail_next(queue)
    queue.add("delayed", job_id="d", delay=3600)
    fill(queue, 6)
    state = {"state": "waiting"} if "bulk" in name else {}
    assert "Delete 6 waiting jobs" in front.ask(name, **state)
    fill(queue, 30)
    node.queue("jobs").retryJobs()  # BullMQ leaves no trace of when it moved a job.
    node.queue("jobs").promoteJobs()
    assert front.confirm() == (True, "Deleted 6 jobs.")
    assert nonzero_counts(queue) == {"waiting": 32}
    assert {"f", "d"} < set(ops.run(queue, list_ids, "waiting").items)


def test_obliterate_asks_again_if_jobs_have_arrived(front, queue):
    fill(queue, 2)
    assert "jobs with its 2 jobs and its settings" in front.ask("obliterate_queue")
    fill(queue, 3)
    done, text = front.confirm()
    assert (done, "3 more jobs have arrived" in text, "its 5 jobs" in text) == (False, True, True)
    assert (nonzero_counts(queue), queue.is_paused()) == ({"waiting": 5}, False)
    assert front.confirm() == (True, "Deleted jobs and its 5 jobs.")


def test_retention_asks_again_if_it_would_delete_more(front, queue):
    fill(queue, 3)
    finish_all(queue)
    question = front.ask("set_retention", state="completed", count=2, age_ms=WEEK_MS)
    assert "at most 2 completed jobs in jobs, each for 7 days? This deletes 1 of" in question
    for more, words in ((4, "5 of the completed jobs now (up to 110 if"), (106, "deletes 111 of")):
        fill(queue, more)
        finish_all(queue)
        done, text = front.confirm()
        assert (done, words in text, ops.run(queue, get_retention)) == (False, True, {})
    fill(queue, 4)
    finish_all(queue)
    assert front.confirm()[0]


@pytest.mark.parametrize("children_in", ["jobs", "parts"])
@pytest.mark.parametrize(("verb", "past"), [("Delete", "Deleted"), ("Cancel", "Cancelled")])
def test_a_search_counts_the_descendants(front, connection, queue, children_in, verb, past):
    for number in range(30):
        family(queue, number, children_in)
    matched, more = (60, 30) if children_in == "jobs" else (30, 60)
    assert (
        f"{verb} 90 jobs: {matched} jobs matching “name:wanted” in jobs, "
        f"and their {more} descendants in {children_in}?"
    ) in front.ask(f"bulk_{verb.lower()}", q="name:wanted")
    assert front.confirm()[1].startswith(f"{past} 90 jobs, including 60 descendants")
    counts = dict(AuditEntry.objects.values_list("queue", "count"))
    assert counts == {"jobs": 90} | ({"parts": 60} if children_in == "parts" else {})
    assert "parts" not in AuditEntry.objects.get(queue="jobs").detail
    for name in ("jobs", "parts"):
        assert nonzero_counts(connection.queue(name)).keys() <= {"cancelled"}


@pytest.mark.parametrize(
    ("name", "options", "words", "state"),
    [
        ("delete_job", {}, "will then run without it", "waiting"),
        ("cancel_job", {}, "will go on waiting", "waiting-children"),
        ("cancel_job", {"on_failure": "ignore"}, "will then run without it", "waiting"),
        ("cancel_job", {"on_failure": "fail_parent"}, "will fail", None),
        ("drain_queue", {}, "will fail", "failed"),
    ],
)
def test_the_question_says_what_becomes_of_the_parent(
    front, connection, queue, name, options, words, state
):
    parents = connection.queue("orders")
    family(parents, children_in="jobs", **options)
    complete_next(queue)
    question = front.ask(name, "other-0" * name.endswith("_job"))
    assert f"The parent job parent-0 in orders {words}." in question
    assert front.confirm()[0]
    parent = parents.get_job("parent-0")
    assert parent.state == state if state else parent.deferred_failure or parent.state == "failed"


def test_it_asks_again_if_the_parent_would_now_run(front, queue):
    family(queue, children_in="jobs")
    assert "will go on waiting" in front.ask("delete_job", "other-0")
    complete_next(queue)
    done, text = front.confirm()
    assert (done, "will then run without it" in text) == (False, True)
    assert queue.get_job("other-0")


def test_one_job_is_counted_with_its_descendants_and_takes_no_new_one(front, connection, queue):
    family(queue)
    question = front.ask("delete_job", "parent-0")
    assert "Delete 3 jobs: job parent-0 from jobs, and its 2 descendants in parts?" in question
    connection.queue("parts").add(
        "late", opts={"parent": {"id": "parent-0", "queue": ops.ref(queue).base[:-1]}}
    )
    done, text = front.confirm()
    assert (done, "Delete 4 jobs" in text) == (False, True)
    assert "4 jobs in all" in front.confirm()[1]
    entries = AuditEntry.objects.filter(outcome="done")
    assert dict(entries.values_list("queue", "count")) == {"jobs": 4, "parts": 3}


@pytest.mark.parametrize("name", ["delete_job", "cancel_job"])
def test_a_job_that_is_no_longer_what_it_was_is_asked_about_again(front, queue, name):
    queue.add("job")
    if name == "delete_job":
        fail_next(queue)
    front.ask(name, "1")
    queue.retry_job("1") if name == "delete_job" else claim(queue)
    before = nonzero_counts(queue)
    done, text = front.confirm()
    assert (done, "has changed since you were asked" in text) == (False, True)
    assert nonzero_counts(queue) == before
    assert front.confirm()[0]


def test_a_bulk_action_skips_a_parent_that_has_gained_a_child(caller, connection, queue):
    family(queue, 0)
    family(queue, 1)
    asked = ask_first(caller, "bulk_delete", "jobs")
    connection.queue("parts").add(
        "late", opts={"parent": {"id": "parent-1", "queue": ops.ref(queue).base[:-1]}}
    )
    started = perform(caller, "bulk_delete", "jobs", "", {"confirmation": asked.confirmation})
    operation = finished(caller, started.value)
    assert (operation.total, operation.changed, operation.skipped) == (6, 3, 3)
    assert connection.queue("parts").counts()["waiting"] == 3


def test_a_child_in_an_earlier_chunk_does_not_release_its_parent(caller, queue, monkeypatch):
    monkeypatch.setattr(snapshot, "CHUNK_IDS", 1)
    family(queue, children_in="jobs")
    finish_all(queue, failing=True)
    operation = finished(caller, perform(caller, "bulk_delete", "jobs").value)
    assert (operation.changed, operation.skipped, nonzero_counts(queue)) == (3, 0, {})


def test_the_admins_ticked_rows_are_asked_about_together(session_client, administrator, queue):
    client = session_client(administrator)
    family(queue, children_in="jobs")
    page = act(client, "job", "delete_job", ("jobs", "wanted-0"), ("jobs", "other-0"))
    assert "Delete 2 selected jobs in jobs? The parent job parent-0 in jobs will then run" in said(
        page
    )
    assert answer(client, page).status_code == 302


def test_each_ticked_queue_keeps_to_its_own_question(session_client, administrator, connection):
    client, queues = session_client(administrator), [connection.queue(name) for name in "abc"]
    for count, queue in enumerate(queues, 1):
        fill(queue, count)
    page = act(client, "queue", "drain_queue", *((name, "") for name in "abc"))
    assert "Delete 2 waiting jobs from b?" in page.text
    queues[0].obliterate()
    fill(queues[1], 5)
    assert answer(client, page).status_code == 302
    assert [queue.counts()["waiting"] for queue in queues] == [0, 5, 0]


def test_a_confirmation_works_once_for_its_own_user_and_selection(
    caller, caller_for, make_user, queue
):
    fill(queue, 3)
    given = {"state": "waiting", "limit": 1}
    given["confirmation"] = ask_first(caller, "clean_queue", "jobs", "", given).confirmation
    for who, change in ((caller_for(make_user("admin")), {}), (caller, {"limit": 2})):
        with pytest.raises(InvalidInput, match="another user, action, queue or selection"):
            perform(who, "clean_queue", "jobs", "", given | change)
    assert perform(caller, "clean_queue", "jobs", "", given).count == 1
    assert not OperationChunk.objects.exists()
    with pytest.raises(Conflict, match="used already"):
        perform(caller, "clean_queue", "jobs", "", given)


def test_open_questions_expire_and_are_bounded(caller, queue, monkeypatch):
    monkeypatch.setattr(confirming, "MAX_HELD_JOBS", 6)
    fill(queue, 3)
    for _ in range(5):
        token = ask_first(caller, "drain_queue", "jobs").confirmation
    assert Confirmation.objects.count() == 3
    Confirmation.objects.update(created_at=datetime.now(UTC) - timedelta(hours=2))
    with pytest.raises(Conflict, match="over an hour old"):
        perform(caller, "drain_queue", "jobs", "", {"confirmation": token})
    confirming.prune()
    assert not OperationChunk.objects.exists()


def test_a_count_in_steps_cannot_be_confirmed_before_its_end(caller, queue, monkeypatch):
    monkeypatch.setattr(snapshot, "STEP_SECONDS", 0)
    monkeypatch.setattr(matching, "SLICE_IDS", 10)
    fill(queue, 35)
    counts, given = [], {}
    while not (asked := ask_first(caller, "bulk_cancel", "jobs", "", given, seconds=0)).complete:
        counts.append(asked.count)
        given = {"confirmation": asked.confirmation}
        with pytest.raises(InvalidInput, match="still counting"):
            perform(caller, "bulk_cancel", "jobs", "", given)
    assert [*counts, asked.count] == [10, 20, 30, 35]


def test_hidden_queues_are_neither_named_nor_changed(caller_for, make_user, connection, queue):
    limited = caller_for(make_user("admin", queues=["jobs"]))
    family(queue, children_in="secret")
    family(connection.queue("secret"), 1, children_in="jobs")
    question = ask_first(limited, "bulk_cancel", "jobs").text
    assert "1 parent job in other queues" in question
    assert "secret" not in question
    with pytest.raises(Forbidden):
        perform(limited, "cancel_job", "jobs", "parent-0")


def test_an_outage_after_a_change_loses_no_count(caller, connection, queue, monkeypatch):
    def lose_the_reply(*arguments, **options):
        monkeypatch.setattr(changing, "change_jobs", change_jobs)
        yield from change_jobs(*arguments, **options)
        raise RedisUnavailable

    family(queue)
    monkeypatch.setattr(changing, "change_jobs", lose_the_reply)
    operation = finished(caller, perform(caller, "bulk_delete", "jobs").value)
    assert (operation.changed, operation.skipped, operation.descendants) == (3, 0, {"parts": 2})


def test_a_bulk_reschedule_to_the_past_warns_first(session_client, administrator, queue):
    client = session_client(administrator)
    fill(queue, 2, delay=3600)
    opened = client.get(action_url("bulk_reschedule", "jobs"), headers=HTMX)
    assert "The jobs will run at" in said(opened)
    pages = Pages(client)
    pages.ask("bulk_reschedule", mode="time", run_at="2099-01-01T09:00")
    pages.fields["run_at"] = "2020-01-01T09:00"
    done, text = pages.confirm()
    assert (done, "so the jobs will be ready at once" in text) == (False, True)
    assert not Operation.objects.exists()

    for ticked, more in (([("jobs", "1")], {}), ([("jobs", "1")], {"select_across": 1})):
        page = act(client, "job", "reschedule_job", *ticked, **more)
        assert "will be ready at once" in answer(client, page, run_at="2020-01-01T09:00").text
    assert nonzero_counts(queue) == {"delayed": 2}
    assert pages.confirm()[0]


def test_a_stop_after_an_interruption_counts_what_was_changed(caller, queue, raw, monkeypatch):
    def lose_the_reply(*arguments, **options):
        yield from change_jobs(*arguments, **options)
        raise RedisUnavailable

    fill(queue, 5)
    monkeypatch.setattr(snapshot, "CHUNK_IDS", 3)
    monkeypatch.setattr(changing, "change_jobs", lose_the_reply)
    operation = perform(caller, "bulk_cancel", "jobs").value
    stopped = perform(caller, "stop_operation", target=operation.pk).value
    assert (stopped.status, stopped.changed, queue.counts()["cancelled"]) == ("stopped", 3, 3)
    assert not raw.exists(ops.ref(queue).key("ext:batches"))


def test_a_bulk_action_spares_a_new_job_under_a_counted_id(caller, queue, raw):
    queue.add("old", job_id="a")
    given = {"confirmation": ask_first(caller, "bulk_delete", "jobs").confirmation}
    next_millisecond(raw)
    queue.remove_job("a")
    queue.add("new", job_id="a")
    operation = finished(caller, perform(caller, "bulk_delete", "jobs", "", given).value)
    assert (operation.skipped, queue.get_job("a").name) == (1, "new")
