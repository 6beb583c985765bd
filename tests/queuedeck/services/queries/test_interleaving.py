"""All queues' jobs in order of time."""

import random

import pytest

from queuecore import ops
from queuecore.errors import InvalidInput
from queuedeck.connections import get_queue
from queuedeck.services.queries import interleaving
from queuedeck.services.queries.jobs import INTERLEAVED, list_jobs
from queuedeck.services.queries.listing import write_cursor
from tests.queuecore.ops.helpers import claim
from tests.queuedeck.services.queries.helpers import now_ms, pages, store


def walk(caller, state, limit, between=lambda: None, q=""):
    rows, cursor = [], None
    while True:
        page = list_jobs(caller, state=state, q=q, cursor=cursor, limit=limit)
        assert len(page.items) <= limit
        rows += page.items
        if not (cursor := page.next):
            return rows
        between()


SEARCHES = pytest.mark.parametrize("q", ["", "-name:other"], ids=["list", "search"])


@pytest.fixture
def queues(deck, connection, prefix):
    deck(CONNECTIONS={"far": {"PREFIX": f"{prefix}far"}})
    return [get_queue(name) for name in ("a", "b", "c", "far:a")]


@pytest.mark.parametrize("limit", [1, 7, 100])
@SEARCHES
def test_failures_come_newest_first_even_with_equal_times_and_ids(caller, raw, queues, limit, q):
    chance, start = random.Random(1), now_ms() - 1000
    for queue in queues:
        jobs = {str(n): {"finishedOn": start + chance.randrange(6)} for n in range(12)}
        store(raw, queue, jobs)
    rows = walk(caller, "failed", limit, q=q)
    assert len({(job.queue, job.id) for job in rows}) == len(rows) == 48
    times = [job.finished_at for job in rows]
    assert times == sorted(times, reverse=True)


@pytest.mark.parametrize("limit", [1, 5])
@SEARCHES
def test_delayed_jobs_come_soonest_first(caller, queues, limit, q):
    soon = now_ms() + 3_600_000
    for queue in queues:
        for step in (3, 1, 2, 2):
            queue.add("job", opts={"timestamp": soon, "delay": step})
    rows = walk(caller, "delayed", limit, q=q)
    assert len({(job.queue, job.id) for job in rows}) == len(rows) == 16
    assert [job.run_at for job in rows] == sorted(job.run_at for job in rows)


def add_in_turn(queues, count, **options):
    chance, start = random.Random(2), now_ms() - 1000
    for number in range(count):
        chance.choice(queues).add(str(number), opts={"timestamp": start + number}, **options)
    return [str(number) for number in range(count)]


@pytest.mark.parametrize("options", [{}, {"priority": 3}, {"group": "acme"}])
@pytest.mark.parametrize("state", ["ready", None])
@SEARCHES
def test_ready_jobs_come_oldest_first(caller, queues, state, options, q):
    names = add_in_turn(queues, 30, **options)
    assert [job.name for job in walk(caller, state, 4, q=q)] == names


@SEARCHES
def test_no_waiting_job_is_skipped_while_workers_take_others(caller, queues, q):
    add_in_turn(queues, 60)
    listed = {job.name for job in walk(caller, "waiting", 7, lambda: claim(queues[1], 2), q)}
    assert listed >= {job.name for queue in queues for job in queue.get_jobs("waiting")}


@pytest.mark.parametrize("state", ["failed", "waiting"])
@pytest.mark.parametrize("seconds", [0, 60])
def test_rare_hits_in_uneven_queues_come_in_order(caller, raw, queues, monkeypatch, state, seconds):
    monkeypatch.setattr(interleaving, "FIRST_READ", 8)
    chance, start = random.Random(3), now_ms() - 10_000
    jobs, wanted = [{} for _ in queues], []
    for number in range(400):
        name = f"needle-{number}" if chance.random() < 0.05 else "hay"
        times = dict.fromkeys(("timestamp", "finishedOn"), start + number)
        own = chance.choices(jobs, [30, 5, 1, 1])[0]
        own[str(len(own))] = {"name": name, **times}
        wanted += [name] * (name != "hay")
    for queue, own in zip(queues, jobs, strict=True):
        store(raw, queue, own, state)
    steps = list(pages(caller, "needle", state=state, limit=3, seconds=seconds))
    names = [job.name for step in steps for job in step.jobs]
    assert names == (wanted if state == "waiting" else wanted[::-1])
    assert steps[-1].scanned == 400


def test_a_search_of_many_lines_has_a_short_cursor_and_misses_no_job(caller, raw, connection):
    chance = random.Random(4)
    for number in range(interleaving.MAX_LINES + 5):
        jobs = {chance.randbytes(16).hex(): {"timestamp": n} for n in range(6)}
        store(raw, connection.queue(f"q{number}"), jobs, "waiting")
    steps = list(pages(caller, "name:job", state="waiting"))
    found = [job.id for step in steps for job in step.jobs]
    assert len(found) == len(set(found)) == 150
    assert max(len(step.next or "") for step in steps) < 4000


def test_a_search_keeps_its_place_when_all_queues_but_one_run_empty(caller, raw, queues):
    for queue in queues[:2]:
        store(raw, queue, {str(n): {} for n in range(4)}, at=1000)
    rows = walk(caller, "failed", 3, lambda: raw.delete(ops.ref(queues[0]).key("failed")), "job")
    assert [job.id for job in rows if job.queue == "b"] == [*"3210"]


def test_a_cursor_that_grows_long_gives_up_the_order_and_no_job(caller, queues, monkeypatch):
    monkeypatch.setattr(interleaving, "MAX_CURSOR", 150)
    names = add_in_turn(queues, 40)
    listed = [job.name for job in walk(caller, "waiting", 6)]
    assert listed[:6] == names[:6] and sorted(listed, key=int) == names != listed


def test_round_trips_do_not_grow_with_the_queues_that_have_no_row(
    caller, raw, connection, monkeypatch
):
    trips = []

    def counted(keyspace, wanted):
        steps, reply = timed_pages(keyspace, wanted), None
        try:
            while True:
                trips.append(request := steps.send(reply))
                reply = yield request
        except StopIteration as end:
            return end.value

    timed_pages = interleaving.timed_pages
    monkeypatch.setattr(interleaving, "timed_pages", counted)
    for number in range(100):
        store(raw, connection.queue(f"q{number}"), {"1": {}, "2": {}})
    assert len(list_jobs(caller, state="failed", limit=10).items) == 10
    assert len(trips) == 4


def test_a_corrupt_queue_costs_only_its_own_rows(caller, raw, queues):
    for queue in queues:
        queue.add("job")
    raw.set(ops.ref(queues[0]).key("1"), "text")
    assert [bool(job.problem) for job in walk(caller, "waiting", 9)] == [True, False, False, False]


@pytest.mark.parametrize("state", ["failed", "waiting"])
@pytest.mark.parametrize("inner", ["x", write_cursor("nan", "1", "a"), write_cursor(1)])
def test_a_forged_cursor_is_refused(caller, raw, queues, state, inner):
    for queue in queues:
        store(raw, queue, {"1": {}}, state)
    with pytest.raises(InvalidInput, match="cursor"):
        list_jobs(caller, state=state, cursor=write_cursor(state, INTERLEAVED, inner))
