"""No call moves unbounded bytes, and no loop lasts for as long as the queue is busy."""

import random

import pytest

from queuecore import Queue, ops
from queuecore.ops.consume import claims, job_logs, leases, outcomes
from queuecore.ops.inspect import events, flows, reading
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.manage import retention
from queuecore.ops.produce import adding
from tests.queuecore.ops.helpers import claim, complete_next, fill, finish, watched
from tests.support.redis_server import RedisServer

MIB = 1 << 20


def size_of(value):
    if isinstance(value, list | tuple):
        return sum(map(size_of, value))
    return len(str(value).encode())


def largest_reply(queue, steps):
    sizes = []
    result = watched(queue, steps, lambda _, replies: sizes.append(size_of(replies)))
    return result, max(sizes)


def largest_script_call(queue, steps):
    sent = []
    result = watched(queue, steps, lambda request, _: sent.extend(request.commands))
    return result, max(size_of(command) for command in sent if command[0] == "EVALSHA")


@pytest.mark.parametrize("field", ["stacktrace", "progress", "opts"])
def test_a_claim_counts_every_field_against_its_bytes(queue, raw, field):
    value = f'["{"x" * 100_000}"]'
    for job in fill(queue, 60):
        raw.hset(ops.ref(queue).key(job.id), field, value)
    reply, size = largest_reply(queue, claims.exchange(ops.ref(queue), [], 60, 30_000, "test"))
    assert size < 1.2 * MIB
    assert [(job.fields[field], job.attempts_started) for job in reply.jobs] == [(value, 1)] * 60


def test_a_large_job_that_is_deleted_during_its_claim_does_not_run_without_data(queue):
    job = queue.add("big", "x" * 2 * MIB)

    def delete(*_):
        if queue.get_job_state(job.id) == "active":
            queue.remove_job(queue.cancel_job(job.id).id)

    assert watched(queue, claims.exchange(ops.ref(queue), [], 1, 30_000, "test"), delete).jobs == []


@pytest.mark.parametrize("lengths", [[100_000] * 9, [900_000, 1]])
def test_text_of_any_script_is_measured_in_bytes(queue, lengths):
    values = ["語" * length for length in lengths]
    items = [{"name": "x", "data": value} for value in values]
    jobs, size = largest_script_call(queue, adding.add_bulk(ops.ref(queue), items))
    assert size < 1.1 * MIB
    ends = [outcomes.completed(job, job.data) for job in claim(queue, 10)]
    _, size = largest_script_call(queue, claims.exchange(ops.ref(queue), ends, 0, 30_000, "test"))
    assert size < 1.1 * MIB
    assert [queue.get_job(job.id).result for job in jobs] == values


def test_traces_are_bounded_whatever_the_limit_on_their_number(queue):
    queue.add("x", stack_trace_limit=10_000)
    (job,) = claim(queue)
    job.fields["stacktrace"] = "[" + ",".join([f'"{"x" * 16_000}"'] * 1100) + "]"
    assert finish(queue, outcomes.failed(job, "boom", "the newest", None)) == {}
    stored = queue.get_job(job.id)
    assert stored.traces[-1] == "the newest"
    assert outcomes.KEPT_TRACES < len(stored.traces) < 64


def test_a_long_log_is_read_in_slices(queue):
    lines = [f"{n:<30000}" for n in range(300)]
    job = queue.add("x")
    queue.add_job_log(job.id, lines)
    logs, size = largest_reply(queue, job_logs.get_job_logs(ops.ref(queue), job.id, 1))
    assert size < 4 * MIB
    assert (logs.lines, logs.count) == (lines[1:], 300)


@pytest.fixture
def parent_of_large_results(queue):
    flow = queue.add_flow({"name": "parent", "children": [{"name": "child"}] * 40})
    finish(queue, *(outcomes.completed(job, "x" * 200_000) for job in claim(queue, 40)))
    return flow.job


def test_children_are_listed_without_their_results(queue, parent_of_large_results):
    children, size = largest_reply(
        queue, flows.get_children(ops.ref(queue), parent_of_large_results.id)
    )
    assert size < 10_000
    assert len(children.completed) == 40


def test_the_results_of_children_are_read_in_slices(queue, parent_of_large_results):
    results, size = largest_reply(
        queue, flows.children_results(ops.ref(queue), parent_of_large_results.id)
    )
    assert size < 3 * MIB
    assert list(results.values()) == ["x" * 200_000] * 40


def test_events_with_large_results_are_read_in_slices(queue):
    first, *_ = fill(queue, 100, remove_on_complete=True)
    for _ in range(100):
        complete_next(queue, "x" * 100_000)
    result, size = largest_reply(queue, events.wait_for_result(ops.ref(queue), first.id, 30))
    assert size < 3 * MIB
    assert result == "x" * 100_000
    read, size = largest_reply(queue, events.read_events(ops.ref(queue)))
    assert size < 5 * MIB
    assert [event.name for event in read].count("completed") == 100


@pytest.mark.parametrize("options", [{}, {"result_ttl": 0}])
def test_applying_retention_ends_while_jobs_keep_finishing(queue, options):
    if not options:
        queue.set_retention("completed", count=0)
    fill(queue, 30, **options)
    complete_next(queue)
    assert (
        watched(queue, retention.apply_retention(ops.ref(queue)), lambda *_: complete_next(queue))
        > 0
    )


def test_states_are_found_without_reading_a_long_active_list():
    with RedisServer() as server, server.client() as raw, Queue("jobs", server.url) as queue:
        ids = [job.id for job in fill(queue, 3020)]
        for _ in range(6):
            claim(queue, 500)
        raw.delete(ops.ref(queue).key(f"{ids[2999]}:lock"))
        raw.config_resetstat()
        jobs = ops.run(queue, reading.read_jobs, ids[2990:2999] + ids[3000:], likely="waiting")
        assert [job.state for job in jobs] == ["active"] * 9 + ["waiting"] * 20
        assert "cmdstat_lrange" not in raw.info("commandstats")
        assert [job.state for job in ops.run(queue, read_jobs, ids[2990:3000])] == ["active"] * 10


def test_many_jobs_leave_a_long_active_list_in_any_order(queue, raw):
    fill(queue, 2000)
    jobs = [job for _ in range(4) for job in claim(queue, 500)]
    ending = [jobs[0], *random.Random(1).sample(jobs[1:], 300)]
    raw.lrem(ops.ref(queue).key("active"), 1, ending[-1].id)
    refused = finish(queue, *(outcomes.completed(job, None) for job in ending))
    assert refused == {ending[-1].id: "lost"}
    running = [job.id for job in reversed(jobs) if job not in ending]
    assert raw.lrange(ops.ref(queue).key("active"), 0, -1) == running
    assert queue.counts()["completed"] == 300


def test_many_running_jobs_are_cancelled_in_one_pass_over_the_list():
    with RedisServer() as server, server.client() as raw, Queue("jobs", server.url) as queue:
        ids = [job.id for job in fill(queue, 1500)]
        for _ in range(3):
            claim(queue, 500)
        chosen = random.Random(1).sample(ids, 100)
        assert queue.change_jobs("cancel", chosen).changed == chosen
        assert raw.info("commandstats")["cmdstat_lrem"]["calls"] == 1
        assert ops.run(queue, list_ids, "active", limit=2000).items == [
            i for i in ids if i not in chosen
        ]


def test_a_large_job_remembers_why_it_was_put_off(queue):
    queue.add("big", "x" * 2 * MIB)
    finish(queue, outcomes.postponed(claim(queue)[0], 0, "No handler"))
    (job,) = claim(queue)
    assert (job.note, job.attempts_started, len(job.data)) == ("No handler", 2, 2 * MIB)
    assert job.noted_at is not None
    assert queue.get_job(job.id).note is None


def test_workers_take_turns_to_check_a_long_active_list(queue, raw):
    fill(queue, 1500)
    claim(queue, 500)
    assert [ops.run(queue, leases.take_recovery_turn) for _ in range(2)] == [True, True]
    claim(queue, 500), claim(queue, 500)
    assert ops.run(queue, leases.take_recovery_turn, 60_000)
    assert not ops.run(queue, leases.take_recovery_turn)
