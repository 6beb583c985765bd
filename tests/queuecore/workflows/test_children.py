"""Children that a running job adds."""

import pytest

from queuecore import ChildFailed, RedisUnavailable
from queuecore.ops.produce import adding
from tests.queuecore.worker.helpers import wait_for


def pages(count, **options):
    return [{"name": "page", "data": n, "queue": "pages", **options} for n in range(count)]


@pytest.fixture
def children(connection):
    return connection.queue("pages")


@pytest.fixture
def render(make_worker):
    """Runs the children that are ready. Those whose data is among `failing` fail."""

    def run(*failing):
        async def page(job):
            assert job.data not in failing, "Out of ink."
            return job.data * 2

        worker = make_worker()
        worker.register("pages", page, concurrency=200)
        worker.run(burst=True)

    return run


def test_children_are_added_once_and_results_come_in_order(queue, children, worker, handle, render):
    def flow(job):
        nested = {**pages(1)[0], "data": 9, "job_id": "own", "children": pages(2)}
        first = yield job.wait_for_children("render", [*pages(2, remove_on_complete=True), nested])
        yield job.wait_for("go")
        return [first, (yield job.wait_for_children("none", [])), job.attempt]

    handle(flow)
    job = queue.add("book")
    worker.run(burst=True)
    assert queue.get_job(job.id).waiting_for.kind == "children"
    render()
    worker.run(burst=True)
    queue.signal(job.id, "go")
    worker.run(burst=True)
    assert queue.get_job(job.id).result == [[0, 2, 18], [], 1]
    assert {state: n for state, n in children.counts().items() if n} == {"completed": 3}


def test_ten_thousand_children_report_progress(queue, children, worker, render, raw):
    worker.register("jobs", lambda job: job.wait_for_children("render", pages(10_000)))
    job = queue.add("book")
    worker.run(burst=True)
    render()
    events = raw.xrange(f"{queue.prefix}:jobs:events")
    progress = [int(one["data"]) for _, one in events if one["event"] == "progress"]
    assert progress == list(range(101))
    worker.run(burst=True)
    assert queue.get_job(job.id).result == list(range(0, 20_000, 2))


def test_an_add_that_stops_midway_is_completed(queue, children, worker, render, start, monkeypatch):
    add_slice, calls = adding._add_slice, []

    def failing_once(*args):
        calls.append(1)
        if len(calls) == 2:
            render()  # The first slice has run, and has been removed.
            raise RedisUnavailable
        return add_slice(*args)

    job = queue.add("book")
    monkeypatch.setattr(adding, "SLICE_JOBS", 2)
    monkeypatch.setattr(adding, "_add_slice", failing_once)
    items = pages(5, remove_on_complete=True)
    worker.register("jobs", lambda job: job.wait_for_children("render", items))
    start(worker)
    wait_for(queue, job, "waiting-children")
    assert children.counts()["waiting"] == 3
    render()
    assert wait_for(queue, job, "completed").result == [0, 2, 4, 6, 8]


def test_a_replay_needs_no_list(queue, worker, render):
    worker.register(
        "jobs", lambda job: job.wait_for_children("render", pages(3 * (job.attempts_started == 1)))
    )
    job = queue.add("book")
    worker.run(burst=True)
    render()
    worker.run(burst=True)
    assert queue.get_job(job.id).result == [0, 2, 4]


def test_the_handler_hears_of_every_kind_of_ending(queue, children, worker, render):
    @worker.handler("jobs")
    def flow(job):
        try:
            job.wait_for_children("render", [*pages(4), *pages(2, on_failure="ignore")])
        except ChildFailed as error:
            return [error.results, list(error.errors.items())]

    job = queue.add("book")
    worker.run(burst=True)
    ids = {child.data: child.id for child in children.list_jobs("waiting").items}
    children.cancel_job(ids[2])
    children.remove_job(ids[3])
    render(1)
    worker.run(burst=True)
    results, errors = queue.get_job(job.id).result
    assert results == [0, None, None, None, 0, None]
    assert [(n, text.split("\n")[0]) for n, text in errors] == [
        (1, "Out of ink."),
        (2, "cancelled"),
        (3, "It was deleted."),
    ]


@pytest.mark.parametrize("retry", [["retry_job"], ["retry_from_step", "render"]])
def test_a_retry_runs_only_the_failed_children_again(queue, children, worker, render, retry):
    worker.register("jobs", lambda job: job.wait_for_children("render", pages(4)), attempts=3)
    job = queue.add("book")
    worker.run(burst=True)
    render(1, 3)
    worker.run(burst=True)
    assert queue.get_job(job.id).error.startswith("2 of 4 children of step 'render' failed.")
    children.clean("failed", limit=1)
    getattr(queue, retry[0])(job.id, *retry[1:])
    worker.run(burst=True)
    assert sorted(child.data for child in children.list_jobs("waiting").items) == [1, 3]
    render()
    worker.run(burst=True)
    assert queue.get_job(job.id).result == [0, 2, 4, 6]


def test_a_retry_from_the_start_has_new_children(queue, children, worker, render):
    worker.register("jobs", lambda job: job.wait_for_children("render", pages(3)))
    job = queue.add("book")
    worker.run(burst=True)
    queue.cancel_job(job.id)
    assert children.counts()["cancelled"] == 3
    queue.retry_from_step(job.id, None)
    assert not any(children.counts().values())
    worker.run(burst=True)
    render()
    worker.run(burst=True)
    assert queue.get_job(job.id).result == [0, 2, 4]


def test_a_drain_spares_the_parent_that_it_releases(queue, worker):
    items = [{"name": "page", "delay": 60}]
    worker.register("jobs", lambda job: job.wait_for_children("render", items), name="book")
    job = queue.add("book", priority=1)
    worker.run(burst=True)
    [child] = queue.list_jobs("delayed").items
    queue.promote_job(child.id)
    queue.drain()
    assert queue.get_job_state(job.id) == "prioritized"


def test_more_children_than_their_queue_holds(queue, children, worker, render):
    children.set_max_size(3)
    worker.register("jobs", lambda job: job.wait_for_children("render", pages(5)))
    job = queue.add("book")
    worker.run(burst=True)
    assert "cannot add" in queue.get_job(job.id).note
    render()
    queue.reschedule_job(job.id, delay=0)
    worker.run(burst=True)
    render()
    worker.run(burst=True)
    assert queue.get_job(job.id).result == [0, 2, 4, 6, 8]
