"""Moving jobs between queues: nothing is lost or doubled, wherever it is interrupted."""

import json
from contextlib import closing

import pytest

from queuecore import Connection, Worker, ops
from queuecore.errors import RedisFull, WrongState
from queuecore.ops.manage import moving
from queuecore.ops.manage.moving import Move
from tests.queuecore.ops.helpers import claim, fail_next
from tests.support import wait_until
from tests.support.redis_server import RedisServer

CHANGES_ON_ARRIVAL = ("delay", "ext.readyOn")


class Crash(Exception):
    pass


@pytest.fixture
def other(connection):
    return connection.queue("other")


@pytest.fixture
def mixed(queue):
    """One job in each state that can be moved. Returns the ids."""
    queue.add("failed")
    fail_next(queue)
    queue.cancel_job(queue.add("cancelled").id)
    queue.add("waiting", {"n": 1}, attempts=3)
    queue.add("own id", job_id="order-7", deduplication="once")
    queue.add("prioritized", priority=5)
    queue.add("delayed", delay=3600)
    ids = [job.id for job in queue.get_jobs(ascending=True)]
    for job_id in ids:
        queue.add_job_log(job_id, f"Line of {queue.get_job(job_id).name}")
    return ids


def contents(queue):
    return [
        (
            job.state,
            job.run_at if job.state == "delayed" else None,
            sorted(item for item in job.fields.items() if item[0] not in CHANGES_ON_ARRIVAL),
            ops.client(queue).run(_logs(ops.ref(queue), job.id)),
        )
        for job in queue.get_jobs(ascending=True)
    ]


def _logs(ref, job_id):
    return moving.command(ref, "LRANGE", ref.key(f"{job_id}:logs"), 0, -1)


def crash_at(monkeypatch, step):
    """Lets `step` operations through, as a process would that is then killed."""
    calls = iter(range(step))

    def run(*arguments):
        if next(calls, None) is None:
            raise Crash
        return ops.run(*arguments)

    monkeypatch.setattr(moving, "run", run)


def test_jobs_arrive_as_they_were_in_their_order(queue, other, mixed, raw):
    before = contents(queue)
    moved = Move(queue, other, "m").run(mixed)
    assert (contents(queue), contents(other), moved.skipped) == ([], before, {})
    assert moved.ids["order-7"] == "order-7"
    assert queue.add("again", deduplication="once").state
    assert not other.add("again", deduplication="once").state
    assert not raw.keys(f"{ops.ref(other).base}ext:staged*")


@pytest.mark.parametrize("ending", ["run", "abandon"])
@pytest.mark.parametrize("step", range(11))
def test_a_crash_at_any_step_loses_and_doubles_nothing(
    queue, other, mixed, monkeypatch, step, ending
):
    before = contents(queue)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(moving, "SLICE_JOBS", 4)
        crash_at(patch, step)
        Move(queue, other, "m").run(mixed)
    names = [job.name for home in (queue, other) for job in home.get_jobs()]
    assert len(set(names)) == 6
    ready = [job.name for home in (queue, other) for job in home.get_jobs("ready")]
    assert len(ready) == len(set(ready))

    moved = getattr(Move(queue, other, "m"), ending)(mixed)
    assert sorted(contents(queue) + contents(other), key=str) == sorted(before, key=str)
    assert len(moved.ids) == len(contents(other))
    assert ending == "abandon" or contents(other) == before


def test_a_run_that_outlives_its_move_adds_nothing(queue, other):
    first = Move(queue, other, "m")
    first.run([queue.add("a").id])
    first.close()
    late = first.run([queue.add("b").id])
    assert "has ended" in str(late.skipped["2"])
    assert (queue.get_job("2").state, len(other.get_jobs())) == ("waiting", 1)


def test_two_moves_cannot_both_take_a_job(connection, queue, other, mixed, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Crash):
        crash_at(patch, 6)
        Move(queue, other, "first").run(mixed)
    second = Move(queue, connection.queue("third"), "second").run(mixed)
    assert {"being moved already" in str(why) for why in second.skipped.values()} == {True}
    assert len(Move(queue, other, "first").run(mixed).ids) == 6


def let_an_hour_pass(raw, queue, job_id):
    key = ops.ref(queue).key(job_id)
    mark = json.loads(raw.hget(key, moving.MARK))
    raw.hset(key, moving.MARK, json.dumps({**mark, "at": str(int(mark["at"]) - 3_600_000)}))


def test_a_held_job_takes_no_change_that_its_copy_would_miss(queue, other, mixed, monkeypatch, raw):
    with monkeypatch.context() as patch, pytest.raises(Crash):
        crash_at(patch, 6)
        Move(queue, other, "m").run(mixed)
    for change in (
        lambda: queue.signal("order-7", "approved"),
        lambda: queue.update_data("order-7", 1),
        lambda: queue.update_data("1", 1),
        lambda: queue.promote_job("order-7"),
        lambda: queue.reschedule_job("order-7", delay=1),
        lambda: queue.cancel_job("order-7"),
        lambda: queue.remove_job("order-7"),
        lambda: queue.retry_job("1"),
    ):
        with pytest.raises(WrongState, match="being moved"):
            change()
    assert (queue.promote_jobs(), queue.retry_jobs(), claim(queue)) == (0, 0, [])
    let_an_hour_pass(raw, queue, "order-7")
    queue.promote_job("order-7")
    assert queue.update_data("order-7", 1).data == 1


def test_a_move_that_resumes_locks_its_jobs_again(queue, other, mixed, monkeypatch, raw):
    for is_late in (True, False):
        with monkeypatch.context() as patch, pytest.raises(Crash):
            crash_at(patch, 6)
            Move(queue, other, "m").run(mixed)
        if is_late:
            let_an_hour_pass(raw, queue, "order-7")
    with pytest.raises(WrongState, match="being moved"):
        queue.promote_job("order-7")


def test_a_job_that_is_cancelled_midway_stays(queue, other, monkeypatch, raw):
    def cancel_first(*arguments):
        let_an_hour_pass(raw, queue, "1")
        queue.cancel_job("1")
        return whole_jobs(*arguments)

    whole_jobs = moving.whole_jobs
    monkeypatch.setattr(moving, "whole_jobs", cancel_first)
    assert "changed" in str(Move(queue, other, "m").run([queue.add("a").id]).skipped["1"])
    assert (queue.get_job("1").state, queue.get_job("1").note) == ("cancelled", None)
    assert other.get_jobs() == []


def test_steps_and_early_signals_come_along_and_a_waiting_handler_stays(
    queue, other, redis_url, prefix
):
    charges = []

    def handler(job):
        charge = job.step("charge", lambda: charges.append(job.name) or "x" * 100_000)
        if job.queue == "jobs" and job.name == "fails":
            raise ValueError("Wrong queue")
        return [len(charge), job.wait_for("approved")]

    def work(name):
        worker = Worker(redis_url, prefix=prefix)
        worker.register(name, handler)
        worker.run(burst=True)

    ids = [queue.add("fails").id, queue.add("waits").id]
    queue.signal(ids[0], "approved", "yes")
    work("jobs")
    assert "middle of its handler" in str(Move(queue, other, "m").run(ids).skipped[ids[1]])
    other.retry_job("1")
    work("other")
    assert (other.get_job("1").result, charges) == ([100_000, "yes"], ["fails", "waits"])


def test_a_refused_job_keeps_its_place(queue, other):
    other.add("there", job_id="taken", deduplication="once")
    other.set_max_size(2)
    running = queue.add("running").id
    claim(queue)
    ids = [running, queue.add("a", job_id="taken").id, queue.add("b", deduplication="once").id]
    ids += [queue.add(name).id for name in "cd"]
    queue.add("e")
    moved = Move(queue, other, "m").run([*ids, "none", "meta"])
    causes = ["own keys", "is active", "id of a job", "deduplication id", "maximum size"]
    for cause, why in zip([*causes, "no job"], moved.skipped.values(), strict=True):
        assert cause in str(why)
    assert [job.name for job in queue.get_jobs("waiting", ascending=True)] == [*"abde"]


def test_large_values_and_long_logs_come_along_and_other_bytes_stay(queue, other, raw):
    large, odd = queue.add("large", "x" * 1_500_000), queue.add("odd")
    raw.rpush(ops.ref(queue).key(f"{large.id}:logs"), *range(2500))
    raw.hset(ops.ref(queue).key(odd.id), "data", b'"\xff"')
    before = contents(queue)
    assert "not UTF-8" in str(Move(queue, other, "m").run([large.id, odd.id]).skipped[odd.id])
    assert contents(other) + contents(queue) == before


def test_a_job_takes_the_destinations_bands_and_groups(queue, other):
    other.set_bands([("vip", 10), ("free", 10)])
    other.pause_group("acme")
    Move(queue, other, "m").run([queue.add("a").id, queue.add("b", group="acme").id])
    assert [(job.name, job.priority) for job in claim(other, 5)] == [("a", 11)]
    assert queue.get_groups() == []


def test_to_another_server_which_is_first_full(queue, mixed):
    before = contents(queue)
    with RedisServer() as server, closing(Connection(server.url)) as far, server.client() as admin:
        admin.config_set("maxmemory", 1)
        with pytest.raises(RedisFull):
            Move(queue, far.queue("jobs"), "m").run(mixed)
        assert contents(queue) == before
        admin.config_set("maxmemory", 0)
        Move(queue, far.queue("jobs"), "m").run(mixed)
        assert (contents(queue), contents(far.queue("jobs"))) == ([], before)


def test_a_node_worker_runs_a_job_that_was_moved(queue, other, node):
    Move(queue, other, "m").run([queue.add("a").id])
    worker = node.queue("other").worker("complete")
    wait_until(lambda: other.get_job("1").state == "completed")
    worker.close(force=True)
