import json
import random
import traceback
from collections import Counter

import pytest

from queuecore.ops.inspect.search.causes import find_cause
from queuedeck.services.failures import index
from queuedeck.services.failures.groups import failure_groups
from tests.queuedeck.services.queries.helpers import bulk, failures, find, now_ms, store
from tests.support import wait_until

SAME = [
    ("Order 404 not found", "Order 17 not found", "Order 9912345 not found"),
    ("No such user: 500", "No such user: 7"),
    ("Timeout after 500 ms", "Timeout after 30012.5 ms"),
    ("timed out in 429ms", "timed out in 12ms"),
    ("connect ECONNREFUSED 10.0.0.1:6379", "connect ECONNREFUSED ::1:5432"),
    ("getaddrinfo ENOTFOUND a.example.com", "getaddrinfo ENOTFOUND hooks.shop.io"),
    ("550 5.1.1 <ann@a.example> unknown", "550 5.1.1 <bob.b+x@mail.example.org> unknown"),
    ("HTTP 429 from https://a.example/x?id=1", "HTTP 429 from https://b.example/y"),
    (
        "job 3f2b8c1e-9a4d-4c6b-8e2f-1a2b3c4d5e6f lost",
        "job abcdefab-cdef-4abc-8def-abcdefabcdef lost",
    ),
    (
        "job 12345678-1234-4123-8123-123456789012 lost",
        "job 12345678-9a4d-4c6b-8e2f-1a2b3c4d5e6f lost",
    ),
    ("No such customer cus_NffrFeUfNVaHib", "No such customer cus_9s6XKzkNRiz8i3"),
    ("bad digest 0123456789", "bad digest deadbeefcafe", "bad digest 9f86d081884c"),
    ("invoice INV-2031 is locked", "invoice INV-7 is locked"),
    ("User 'ann' is gone", "User 'bob' is gone"),
    ("cannot open /tmp/a/b.pdf", "cannot open /var/x.png"),
    ("expired at 2030-01-01T09:00:00Z", "expired at 2031-12-31 23:59:59.123+01:00"),
    ("missing rows 1, 2, 3", "missing rows 7"),
    ("429 items were rejected", "17 items were rejected"),
    ("Promo code 123 is invalid", "Promo code 99871 is invalid"),
]
APART = [
    ("HTTP 429", "HTTP 500"),
    ("HTTP Error 429: slow", "HTTP Error 503: slow"),
    ("Request failed with status code 429", "Request failed with status code 500"),
    ("upstream returned 502 for order 7", "upstream returned 503 for order 7"),
    ("Request failed (429)", "Request failed (500)"),
    ("Request failed: 429", "Request failed: 500"),
    ("Response code 429", "Response code 500"),
    ("401 Client Error: for url", "403 Client Error: for url"),
    ("(421, b'try later')", "(550, b'try later')"),
    ("SMTP 421 try later", "SMTP 550 try later"),
    ("421 try later", "550 try later"),
    ('{"status": 429}', '{"status": 500}'),
    ("[Errno 111] failed", "[Errno 104] failed"),
    ("ffmpeg exited with code 1", "ffmpeg exited with code 137"),
    ("ORA-00942: no", "ORA-01017: no"),
    ("connect ECONNREFUSED 10.0.0.1:25", "connect ETIMEDOUT 10.0.0.1:25"),
    ("KeyError: 'email'", "KeyError: 'name'"),
    ("KeyError: 'email'", "ValueError: 'email'"),
    ("undefined (reading 'id')", "undefined (reading 'name')"),
]


@pytest.mark.parametrize("messages", SAME, ids=lambda messages: messages[0])
def test_variable_parts_are_ignored(messages):
    assert len({find_cause(message, "").key for message in messages}) == 1


@pytest.mark.parametrize("messages", APART, ids=lambda messages: messages[0])
def test_causes_that_an_operator_would_tell_apart_stay_apart(messages):
    assert len({find_cause(message, "").key for message in messages}) == 2


def test_a_python_trace_gives_the_last_error_and_its_place_outside_libraries():
    def read_reply():
        try:
            {}["x"]
        except KeyError:
            json.loads("{")

    try:
        read_reply()
    except ValueError as error:
        reason, trace = str(error), traceback.format_exc()
    cause = find_cause(reason, trace)
    assert (cause.type, cause.place) == ("JSONDecodeError", "read_reply in test_failures.py")
    assert find_cause(f"JSONDecodeError: {reason}", trace) == cause


def javascript(function, release=1):
    return (
        "TypeError [ERR_BAD]: no\nsecond line\n"
        "    at settle (/srv/node_modules/axios/settle.js:19:12)\n"
        "    at process.tick (node:internal/process/task_queues:95:5)\n"
        f"    at async {function} (file:///srv/releases/{release}/mail.js:{release}:7)\n"
        "    at /srv/main.js:1:1"
    )


def test_a_javascript_cause_depends_on_its_place_but_not_on_the_release():
    cause = find_cause("no", javascript("Mailer.send"))
    assert (cause.type, cause.place) == ("TypeError [ERR_BAD]", "Mailer.send in mail.js")
    assert find_cause("no", javascript("Mailer.send", release=2)) == cause
    assert find_cause("no", javascript("Mailer.check")).key != cause.key


def groups(caller, **options):
    return wait_until(lambda: (found := failure_groups(caller, **options)).complete and found)


def test_one_cause_of_a_node_queue_can_be_listed_and_retried(caller, node, queue):
    errors = [f"HTTP {500 if n % 3 else 429} for order {n}" for n in range(12)]
    jobs = node.queue("jobs")
    jobs.addBulk([{"name": f"n{n % 2}", "data": {"error": e}} for n, e in enumerate(errors)])
    worker = jobs.worker("fail")
    wait_until(lambda: queue.counts()["failed"] == 12)
    worker.close()

    common, rare = groups(caller).groups
    assert (common.count, common.type, common.message) == (8, "Error", "HTTP 500 for order <n>")
    assert "behaviours.js" in common.place
    assert (rare.count, sum(rare.trend), dict(rare.names)) == (4, 4, {"n0": 2, "n1": 2})
    assert rare.first_seen == queue.get_job("1").finished_at
    assert rare.last_seen == queue.get_job("10").finished_at
    assert rare.sample_error == errors[int(rare.sample_id) - 1]
    assert sorted(find(caller, rare.q)) == ["1", "10", "4", "7"]
    assert bulk(caller, "retry", state="failed", q=rare.q).changed == 4
    assert [(group.key, group.count) for group in groups(caller).groups] == [(common.key, 8)]


@pytest.fixture
def reads(monkeypatch):
    """The ids of the jobs that grouping has read."""
    ids, whole_jobs = [], index.whole_jobs
    monkeypatch.setattr(
        index, "whole_jobs", lambda *a, **k: ids.extend(a[1]) or whole_jobs(*a, **k)
    )
    return ids


def test_a_partial_answer_says_so_and_later_views_read_only_what_changed(caller, raw, queue, reads):
    store(raw, queue, failures(1500, "row {n} is bad"), at=now_ms())
    first, second = failure_groups(caller, seconds=0), failure_groups(caller, seconds=0)
    assert (first.complete, first.total) == (False, 1500)
    assert 0 < first.grouped == first.groups[0].count < second.grouped
    assert groups(caller).groups[0].count == 1500

    reads.clear()
    assert failure_groups(caller, seconds=0).complete
    assert reads == []
    queue.remove_job("f700")
    store(raw, queue, failures(3, "new", "g"), at=now_ms() + 1)
    assert [group.count for group in groups(caller, seconds=60).groups] == [1499, 3]
    assert len(reads) <= 253


def test_counts_stay_exact_while_failures_come_and_go(caller, raw, queue, monkeypatch):
    monkeypatch.setattr(index, "MAX_CAUSES", 8)
    chance, live = random.Random(1), {}
    for turn in range(1, 25):
        new = failures(chance.randrange(30), chance.choice(["red", "green", "blue"]), f"t{turn}-")
        store(raw, queue, new, at=turn)
        live |= new
        gone = chance.sample(sorted(live), min(len(live), chance.randrange(12)))
        queue.change_jobs("retry", gone)
        live = {job_id: job for job_id, job in live.items() if job_id not in gone}
        found = {group.message: group.count for group in groups(caller, queue="jobs").groups}
        assert found == Counter(job["failedReason"] for job in live.values())


def test_endless_distinct_causes_are_bounded_and_hide_no_common_one(caller, raw, queue):
    words = ("".join("ghijklmnop"[int(digit)] for digit in str(n)) for n in range(400))
    store(raw, queue, failures(20, "common") | {w: {"failedReason": w} for w in words})
    found = groups(caller)
    assert (found.groups[0].count, len(found.groups), found.other) == (20, 250, 151)


def test_groups_hold_no_secret_and_no_hidden_job(
    deck, caller_for, viewer, make_user, raw, connection
):
    data = json.dumps({"password": "letmein"})
    mail = failures(2, "letmein refused", data=data) | failures(1, "private matter", "vip")
    store(raw, connection.queue("mail"), mail)
    store(raw, connection.queue("billing"), failures(1, "card declined"))
    assert "letmein" not in repr(groups(caller_for(viewer)))
    limited = make_user("viewer", queues=["mail"])
    assert {group.queue for group in groups(caller_for(limited)).groups} == {"mail"}

    deck(AUTHORIZE=lambda user, _, queue, job: user == viewer or not job or job.id != "vip0")
    assert len(groups(caller_for(viewer)).groups) == 3
    found = groups(caller_for(limited))
    assert ([group.message for group in found.groups], found.other) == (["[masked] refused"], 0)
