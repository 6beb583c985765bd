"""What a page shows as an error can be searched for, and causes are told apart."""

import json
import traceback
import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import Job, Worker, ops
from queuecore.errors import InvalidInput
from queuecore.model import error_classes
from queuecore.ops.inspect.search import Subject, parse, quote
from queuecore.ops.inspect.search.causes import find_cause
from queuecore.ops.inspect.search.prefilter import Prefilter
from queuedeck.services.failures.groups import failure_groups
from queuedeck.services.queries.job_detail import get_job
from queuedeck.services.queries.jobs import list_jobs
from tests.queuedeck.services.queries.helpers import bulk, failures, find, store
from tests.support import wait_until

REQUESTS = (
    "HTTPSConnectionPool(host='api.example.com', port=443): Max retries exceeded with url: "
    "/v1/orders/{n} (Caused by NewConnectionError('<urllib3.connection.HTTPSConnection object at "
    "0x7f3a{n}c10>: Failed to establish a new connection: {end}'))"
)


def caught(function):
    try:
        function()
    except Exception as error:
        return str(error), traceback.format_exc()


def lookup():
    return {}["x"]


def chained_lookup():
    try:
        int("x")
    except ValueError:
        lookup()


def call_remote(remote=lookup):
    raise RuntimeError(f"The remote side said:\n{caught(remote)[1]}")


def gather(member):
    try:
        raise member
    except Exception as error:
        raise ExceptionGroup("unhandled errors", [error]) from None


ERRORS = [
    ValueError("bad zip"),
    KeyError("email"),
    json.JSONDecodeError("Expecting value", "", 0),
    ConnectionError(REQUESTS.format(n=7, end="[Errno -2] Name or service not known")),
    ChildProcessError("ffmpeg -i a.mp4 exited with code -9"),
    OSError('duplicate key "orders_pkey"\nDETAIL:  Key (id)=(17) already exists.'),
    LookupError("SMTP error: 421 from mx:25, try again OR give up"),
    ArithmeticError("row 12 of " + "a very long report " * 30),
    ExceptionGroup("unhandled errors", [TypeError("no lenght")]),
]


def raising(job):
    raise ERRORS[job.data[job.attempt - 1]]


@pytest.fixture
def run(redis_url, prefix):
    def run(handler):
        worker = Worker(redis_url, prefix=prefix)
        worker.register("jobs", handler)
        worker.run(burst=True)

    return run


@pytest.mark.parametrize("writer", ["ours", "another"])
def test_each_error_is_found_as_each_page_shows_it(caller, raw, queue, run, writer):
    jobs = [queue.add("job", [number]) for number in range(len(ERRORS))]
    run(raising)
    for job in jobs if writer == "another" else ():
        raw.hdel(ops.ref(queue).key(job.id), error_classes.FIELD)
    groups = wait_until(lambda: (found := failure_groups(caller)).complete and found.groups)
    shown = [(group.sample_id, f"{group.type} {group.message}") for group in groups]
    shown += [(job.id, get_job(caller, "jobs", job.id).failures[0].error) for job in jobs]
    shown += [(row.id, row.error) for row in list_jobs(caller).items[:7] if len(row.error) < 300]
    assert "ValueError: bad zip" in dict(shown[len(groups) : 2 * len(groups)]).values()
    for job_id, text in shown:
        assert find(caller, text) == [job_id], text
        assert find(caller, quote(" ".join(text.split()))) == [job_id], text
    assert find(caller, 'error:"ValueError: bad zip"') == find(caller, "error:valueerror") == ["1"]
    assert find(caller, "TypeError: no lenght") == ["9"]


def test_an_earlier_attempt_is_found_and_a_frame_is_not(caller, queue, run):
    queue.add("job", [0, 1], attempts=2)
    queue.add("job", [0], stack_trace_limit=0)
    run(raising)
    assert sorted(find(caller, "ValueError: bad zip")) == ["1", "2"]
    assert find(caller, "KeyError -zip") == find(caller, "error:raising") == []
    assert ops.run(queue, Prefilter(parse("error:raising")), ["1", "2"]).ids == []


def test_a_plain_word_finds_a_stored_class_and_leaves_traces_unread(caller, raw, queue, run):
    queue.add("job", [2])
    run(raising)
    store(raw, queue, failures(1, "no", trace="x" * 200_000))  # If read, it would pass unsearched.
    assert find(caller, "jsondecode") == ["1"]
    assert ops.run(queue, Prefilter(parse("jsondecode")), ["1", "f0"]).ids == ["1"]


def test_the_failures_of_one_class_and_name_can_be_retried(caller, queue, run):
    for name, error in [("mail", 0), ("mail", 1), ("report", 0)]:
        queue.add(name, [error])
    run(raising)
    assert bulk(caller, "retry", state="failed", q="error:ValueError name:mail").changed == 1
    assert [job.id for job in queue.get_jobs("waiting")] == ["1"]


def test_an_error_of_a_node_worker_is_found_with_its_type(caller, node, queue):
    queue.add("job", {"error": "bad zip"})
    node.queue("jobs").worker("fail")
    wait_until(lambda: queue.counts()["failed"])
    assert find(caller, quote(get_job(caller, "jobs", "1").failures[0].error)) == ["1"]
    assert find(caller, 'error:="Error: bad zip"') == ["1"]


def test_a_secret_in_an_earlier_error_is_not_found(caller, raw, queue):
    job = failures(1, "no", trace="Error: bad hunter22", data='{"password":"hunter22"}')
    store(raw, queue, job)
    assert (find(caller, "error:hunter22"), find(caller, "Error: bad")) == ([], ["f0"])


@pytest.mark.parametrize("padding", ["", "while syncing the catalogue " * 80], ids=["", "long"])
def test_errors_that_differ_only_at_their_end_are_two_causes(padding):
    ends = ["[Errno 111] Connection refused", "[Errno -2] Name or service not known"]
    causes = {
        find_cause(padding + REQUESTS.format(n=n, end=end), "") for end in ends for n in (7, 12345)
    }
    assert len({cause.key for cause in causes}) == len(causes) == 2
    assert all(any(end in cause.message for cause in causes) for end in ends)


@pytest.mark.parametrize("remote", [lookup, chained_lookup, call_remote])
@pytest.mark.parametrize("stored", [None, "builtins.RuntimeError"])
def test_an_error_that_quotes_a_traceback_keeps_its_own_type(remote, stored):
    cause = find_cause(*caught(lambda: call_remote(remote)), stored)
    assert (cause.type, cause.place) == ("RuntimeError", "call_remote in test_error_search.py")


def test_a_javascript_error_that_quotes_a_traceback_keeps_its_own_type():
    reason = f"python failed:\n{caught(chained_lookup)[1]}"
    cause = find_cause(reason, f"ExecError: {reason}\n    at convert (/app/run.js:3:9)")
    assert (cause.type, cause.place) == ("ExecError", "convert in run.js")


def test_the_job_page_names_the_error_and_not_the_one_it_quotes(caller, queue, run):
    queue.add("job", attempts=2)
    run(lambda job: call_remote(chained_lookup))
    errors = [attempt.error for attempt in get_job(caller, "jobs", "1").failures]
    assert errors == ["RuntimeError: The remote side said:"] * 2


def test_exception_groups_are_told_apart_by_their_members():
    members = [ValueError("bad zip"), KeyError("email")]
    one, other = (find_cause(*caught(lambda e=e: gather(e))) for e in members)
    assert (one.type, one.place) == ("ExceptionGroup", "gather in test_error_search.py")
    assert one.message.endswith("ValueError: bad zip")
    assert one.key != other.key


NOW = datetime(2027, 1, 4, 12, tzinfo=UTC)
FIELDS = {
    "name": "Welcome",
    "data": json.dumps({"total": 1500, "Who": "Zoë", "prénom": "Rene\u0301e"}),
    "atm": "3",
    "finishedOn": str(int(NOW.timestamp() * 1000) - 3_600_000),
}
HITS = [
    *("after:2027-01-04 00:01", "after:2027-01-04 10:59:59 welcome", "before:2027-01-04 11:01"),
    *("after:2027-01-04 11:59:00 CET", "before:2027-01-04 1 pm", "after:1h 30m", "after:2 hours"),
    *("after:2h ago", "Name:wel", "NAME:=welcome", "Data.Who:zoë", "After:2h", "-Name:x"),
    *("data.total>1000", "data.total >= 1500", "data.total:> 1000", "data.total=1500"),
    *("data.total==1500", "data.total!=7", "attempts>2", "Attempts = 3", "priority<1"),
    *("zoe\u0308", "ZOË", "renée", "data.pre\u0301nom:renée", "data.Who:=Zoe\u0308"),
]
MISSES = [
    *("after:2027-01-04 11:01", "before:2027-01-04 10:59", "Name:x", "data.who:zoë", "zoe"),
    *("data.total>1500", "data.total!=1500", "attempts>3", "zoé", "TypeError:x", "after:2h x"),
]


@pytest.mark.parametrize("q", HITS + MISSES)
def test_queries_as_people_type_them(q, raw, queue):
    query = parse(q, NOW)
    assert query.matches(Subject(Job("jobs", "1", FIELDS, "failed"))) == (q in HITS)
    store(raw, queue, {"1": FIELDS})
    assert q in MISSES or ops.run(queue, Prefilter(query), ["1"]).ids == ["1"]


@pytest.mark.parametrize(
    ("q", "explanation"),
    [
        ("State:failed", "outside the search"),
        ("data.total>many", "takes a number"),
        ("data.total>", "needs a value"),
        ("ValueError: bad zip attempts:>x", "whole number"),
    ],
)
def test_a_mistake_is_still_explained(q, explanation):
    with pytest.raises(InvalidInput, match=explanation):
        parse(q)


FORMS = st.sampled_from(["NFC", "NFD", ""])
LETTERS = [*"eEëËệêẹ한국がガйЙ≠=;\u037eÅÅ", "\u0323", "\u0302", "\u0308"]


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(LETTERS), FORMS), min_size=1, max_size=4), FORMS, FORMS)
def test_text_is_found_however_its_accents_are_composed(raw, queue, letters, form, escaped):
    def spell(text, form):
        return unicodedata.normalize(form, text) if form else text

    text = "x" + "".join(spell(*letter) for letter in letters)
    fields = {"data": json.dumps([text], ensure_ascii=bool(escaped))}
    store(raw, queue, {"1": fields})
    query = parse(quote(spell(text, form)))
    assert query.matches(Subject(Job("jobs", "1", fields)))
    assert ops.run(queue, Prefilter(query), ["1"]).ids == ["1"]
