"""The ways for a job to move or leave. To add one, write it here and its row in expected.py.

A move gets the kind, whose job has been added with the move's options, and any fixtures it names.
"""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from queuecore import Worker, ops
from queuecore.ops.inspect.status import exists
from queuedeck.services.actions import perform
from queuedeck.services.transfer.export import export_jobs
from tests.crossing.kinds import HOUR, NAME
from tests.queuecore.ops.helpers import claim, complete_next, fail_next
from tests.support import wait_until


@dataclass(frozen=True)
class Move:
    play: Any
    options: dict
    fixtures: tuple


MOVES = {}


def move(name, *fixtures, **options):
    def register(play):
        MOVES[name] = Move(play, options, fixtures)
        return play

    return register


def work(kind, redis_url, handler):
    kind.make_ready()
    worker = Worker(redis_url, prefix=kind.queue.prefix)
    worker.handler(kind.queue.name)(handler)
    worker.run(burst=True)


@move("complete", "redis_url")
@move("remove_on_complete", "redis_url", remove_on_complete=True)
def complete(kind, redis_url):
    work(kind, redis_url, lambda job: "done")


@move("fail", "redis_url")
@move("back off", "redis_url", attempts=2, backoff=2 * HOUR)
@move("remove_on_fail", "redis_url", remove_on_fail=True)
def fail(kind, redis_url):
    work(kind, redis_url, lambda job: 1 / 0)


@move("time out", "redis_url", timeout=0.01)
def time_out(kind, redis_url):
    async def hang(job):
        await asyncio.Event().wait()

    work(kind, redis_url, hang)
    assert "Timed out" in kind.job.error


@move("expire", "redis_url", expires=0.001)
def start_too_late(kind, redis_url):
    """A kind that has been started before does not expire."""
    kind.make_ready()
    time.sleep(0.003)
    kind.make_ready = lambda: None
    complete(kind, redis_url)
    assert kind.job.state == "completed" or kind.job.error.startswith("Expired")


def end(kind, state):
    if state == "cancelled":
        return kind.queue.cancel_job(kind.id)
    kind.make_ready()
    return complete_next(kind.queue) if state == "completed" else fail_next(kind.queue)


@move("retry failed")
def retry_failed(kind):
    end(kind, "failed")
    kind.queue.retry_job(kind.id)


@move("retry all")
def retry_all(kind):
    end(kind, "failed")
    assert kind.queue.retry_jobs() == 1


@move("retry cancelled")
def retry_cancelled(kind):
    end(kind, "cancelled")
    kind.queue.retry_job(kind.id)


def start(kind):
    kind.make_ready()
    assert [job.id for job in claim(kind.queue)] == [kind.id]


@move("stall")
def stall(kind, max_stalls=1):
    start(kind)
    kind.raw.delete(ops.ref(kind.queue).key(f"{kind.id}:lock"))
    kind.queue.recover(max_stalls=max_stalls)


@move("stall out")
@move("stall out, removed", remove_on_fail=True)
def stall_out(kind):
    stall(kind, max_stalls=0)


@move("cancel")
def cancel(kind):
    kind.queue.cancel_job(kind.id)


@move("cancel running")
def cancel_running(kind):
    start(kind)
    kind.queue.cancel_job(kind.id)


@move("reschedule")
def reschedule(kind):
    kind.queue.reschedule_job(kind.id, delay=3 * HOUR)


@move("reschedule failed")
def reschedule_failed(kind):
    end(kind, "failed")
    reschedule(kind)


@move("remove")
def remove(kind):
    kind.queue.remove_job(kind.id)


@move("remove failed")
def remove_failed(kind):
    end(kind, "failed")
    assert kind.queue.change_jobs("delete", [kind.id]).changed == [kind.id]


@move("clean")
def clean(kind):
    kind.queue.clean(kind.job.state)


@move("clean failed")
def clean_failed(kind):
    end(kind, "failed")
    clean(kind)


@move("drain")
def drain(kind):
    kind.queue.drain(delayed=True)


def trimmed_by_the_next(kind, state, **option):
    end(kind, state)
    finished = ops.ref(kind.queue).key(state)
    kind.raw.zincrby(finished, -HOUR * 1000, kind.id)  # As if time had passed.
    kind.queue.add("next", **option)
    complete_next(kind.queue) if state == "completed" else fail_next(kind.queue)


@move("keep a count")
def keep_a_count(kind):
    trimmed_by_the_next(kind, "completed", remove_on_complete=1)


@move("keep failed an age")
def keep_an_age(kind):
    trimmed_by_the_next(kind, "failed", remove_on_fail={"age": 60})


@move("result_ttl", result_ttl=0)
def expire(kind):
    end(kind, "completed")
    kind.queue.apply_retention()


def apply_policy(kind, state, **policy):
    end(kind, state)
    kind.queue.set_retention(state, **policy)
    wait_until(kind.queue.apply_retention, timeout=5)


@move("policy: completed")
def completed_policy(kind):
    apply_policy(kind, "completed", count=0)


@move("policy: failed")
def failed_policy(kind):
    apply_policy(kind, "failed", age=0.001)


@move("policy: cancelled")
def cancelled_policy(kind):
    apply_policy(kind, "cancelled", count=0)


@move("obliterate")
def obliterate(kind):
    kind.queue.obliterate()
    assert not list(kind.raw.scan_iter(f"{ops.ref(kind.queue).base}*", count=10_000))


@move("export and import", "caller")
def export_and_import(kind, caller):
    queues = [queue for queue in (kind.queue, kind.others) if ops.run(queue, exists)]
    content = b"".join(b"".join(export_jobs(caller, queue=q.name).chunks) for q in queues)
    for queue in queues:
        queue.obliterate()
    kind.configure()
    perform(caller, "import_jobs", "jobs", arguments={"content": content, "keep_queues": True})
    (kind.id,) = (job.id for job in kind.queue.get_jobs() if job.name == NAME)


@move("to another queue", "caller", "connection")
def move_away(kind, caller, connection):
    source, destination = kind.queue, connection.queue("far")
    kind.queue = destination
    kind.configure()
    kind.queue = source
    moved = perform(caller, "move_job", source.name, kind.id, {"to": "far"}).value
    assert not source.get_job(kind.id)
    kind.queue, kind.id = destination, moved.id


def work_in_node(kind, node, behaviour):
    kind.show_to_node()
    worker = node.queue(kind.queue.name).worker(behaviour)
    wait_until(lambda: kind.job.finished_at)
    worker.close(force=True)


@move("Node completes", "node")
def complete_in_node(kind, node):
    work_in_node(kind, node, "complete")


@move("Node fails", "node")
def fail_in_node(kind, node):
    work_in_node(kind, node, "fail")
