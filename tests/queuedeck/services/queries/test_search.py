import json

import pytest

from queuecore import ops
from queuecore.errors import InvalidInput, QueueNotFound
from queuedeck.errors import Forbidden
from queuedeck.services.queries import matching
from queuedeck.services.queries.listing import write_cursor
from queuedeck.services.queries.search import count_jobs, search_jobs
from tests.queuecore.ops.helpers import claim, fill
from tests.queuedeck.services.queries.helpers import failures, find, pages, store


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(matching, "SLICE_IDS", 100)


def test_it_finds_jobs_that_node_wrote_in_every_state_and_queue(caller, node):
    mail, video = node.queue("mail"), node.queue("video")
    for name in ("done", "broken", "running", "ready"):
        mail.add(name, {"customer": "Zoë"})
    mail.add("other", {"customer": "Ann"})
    mail.complete(mail.claim()["id"], 1)
    mail.fail(mail.claim()["id"], "mailbox full")
    mail.claim()
    video.add("later", {"for": "ZOË"}, {"delay": 60_000})
    video.add("urgent", {"for": "zoë"}, {"priority": 1})

    found = [job for page in pages(caller, "zoË") for job in page.jobs]
    states = ["delayed", "prioritized", "waiting", "active", "failed", "completed"]
    assert [job.state for job in found] == states
    assert find(caller, "zoë", queue="mail", state="failed") == find(caller, "MAILBOX") == ["2"]


@pytest.mark.parametrize("state", ["waiting", "failed"])
def test_pages_reach_every_hit_once_with_rising_progress(caller, raw, queue, state):
    jobs = {f"j{n}": {"name": "rare" if n % 7 == 0 else "usual"} for n in range(450)}
    store(raw, queue, jobs, state, at=1000)
    steps = list(pages(caller, "name:rare", limit=9, seconds=0))
    assert sorted(job.id for step in steps for job in step.jobs) == sorted(list(jobs)[::7])
    assert max(len(step.jobs) for step in steps) == 9
    assert [step.scanned for step in steps] == sorted({step.scanned for step in steps})
    assert [step.complete for step in steps] == [False] * (len(steps) - 1) + [True]
    assert (steps[0].total, steps[-1].scanned, steps[-1].percent) == (450, 450, 100)


def test_no_hit_is_skipped_while_jobs_come_and_go(caller, queue):
    ids = [job.id for job in fill(queue, 300)]
    seen, taken = [], []
    for step in pages(caller, "data.n:*", state="waiting", limit=20):
        seen += [job.id for job in step.jobs]
        taken += [job.id for job in claim(queue, 7)]
        queue.add("new", {})
    assert seen == ids


def test_an_exact_id_needs_no_scan(caller, raw, queue, connection):
    store(raw, queue, failures(500, "boom"))
    store(raw, connection.queue("more"), failures(5, "boom"), "completed")
    found = search_jobs(caller, "id:f3")
    assert [(job.queue, job.id) for job in found.jobs] == [("jobs", "f3"), ("more", "f3")]
    assert (found.complete, found.scanned) == (True, 2)
    assert find(caller, "id:f3", state="completed") == ["f3"]
    assert (
        find(caller, "id:f3 -boom") == find(caller, "id:meta") == find(caller, "id:f3:lock") == []
    )


def test_an_id_typed_as_text_comes_first_and_once(caller, raw, queue):
    store(raw, queue, failures(400, "boom"))
    assert [job.id for job in search_jobs(caller, "f3", seconds=0).jobs] == ["f3"]
    ids = find(caller, "f3")
    assert len(ids) == len(set(ids)) == 111


def secret_job(secret):
    return {
        "data": json.dumps({"auth": {"password": secret}, "pin": len(set(secret)), "user": "ann"}),
        "failedReason": f"login with {secret} refused",
        "stacktrace": json.dumps([f"Error: {secret}\n    at f (/app/a.js:1:1)"]),
    }


@pytest.mark.parametrize(
    "q",
    [
        *("hunter", "-hunter", "error:hunter", "data:hunter", "data.auth.password:hunter*"),
        *("-data.auth.password:hunter22", "data.pin:>5", '"with h"', "masked", "masked hunter"),
        *('"with [masked] refused"', "data.auth.password:[masked]", "ann -error:hunter"),
    ],
)
def test_no_answer_depends_on_a_secret(caller, raw, connection, q):
    answers = []
    for name, secret in [("a", "hunter22"), ("b", "zzzzzzzz")]:
        jobs = failures(250, "other") | {"x": secret_job(secret)} | failures(30, "other", "g")
        store(raw, connection.queue(name), jobs)
        steps = pages(caller, q, queue=name, limit=100, seconds=0)
        answers.append([([job.id for job in step.jobs], step.scanned) for step in steps])
        answers[-1].append(count_jobs(caller, q, name, seconds=60).count)
    assert answers[0] == answers[1]


def test_the_masked_text_itself_can_be_found(caller, raw, queue):
    store(raw, queue, {"x": secret_job("hunter22")})
    assert find(caller, '"with [masked] refused"') == find(caller, "data.user:ann") == ["x"]


def test_it_shows_only_what_the_caller_may_see(deck, caller_for, make_user, staff, raw, connection):
    for name in ("mail", "billing"):
        store(raw, connection.queue(name), failures(2, "boom", name))
    user = make_user("viewer", queues=["mail"])
    found = search_jobs(caller_for(user), "boom", seconds=60)
    assert ([job.id for job in found.jobs], found.total) == (["mail1", "mail0"], 2)
    assert find(caller_for(user), "id:billing0") == []
    with pytest.raises(QueueNotFound):
        search_jobs(caller_for(user), "boom", queue="billing")
    with pytest.raises(Forbidden):
        search_jobs(caller_for(staff), "boom")
    deck(AUTHORIZE=lambda user, action, queue, job: job is None or job.id != "mail1")
    assert find(caller_for(user), "boom") == ["mail0"]
    assert count_jobs(caller_for(user), seconds=60).count == 1


def test_large_and_corrupt_jobs_affect_nothing(caller, raw, queue):
    large = json.dumps({"pad": "x" * 2_000_000, "note": "needle"})
    store(raw, queue, {"large": {"data": large}, "bad": {"data": "{needle", "atm": "x"}})
    raw.zadd(ops.ref(queue).key("failed"), {"gone": 1, "string": 2})
    raw.set(ops.ref(queue).key("string"), "needle")
    assert find(caller, "needle") == ["bad", "large"]
    assert find(caller, "data.note:needle attempts:0 after:1d") == ["large"]


def test_counting_everything_is_at_once_and_a_search_adds_up(caller, raw, queue):
    store(raw, queue, failures(330, "error {n}"))
    everything = count_jobs(caller, seconds=0)
    assert (everything.count, everything.complete) == (330, True)
    steps = [count_jobs(caller, '"error 1"', seconds=0)]
    while steps[-1].next:
        steps.append(count_jobs(caller, '"error 1"', cursor=steps[-1].next, seconds=0))
    assert (len(steps), steps[-1].count) == (4, 111)
    assert len({step.as_of for step in steps}) == 1


@pytest.mark.parametrize(
    "cursor",
    [
        "x",
        write_cursor("lost", "jobs", "", 0, 0, 0, 1),
        write_cursor("failed", "jobs", "x", 0, 0, 0, 1),
    ],
)
def test_a_bad_cursor_is_refused(caller, raw, queue, cursor):
    store(raw, queue, failures(1, "boom"))
    with pytest.raises(InvalidInput, match="cursor"):
        search_jobs(caller, "boom", cursor=cursor)
