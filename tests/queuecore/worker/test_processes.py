"""Real processes and real signals. The handlers are in app.py."""

import os
import signal
import sys
from datetime import timedelta

import pytest

from queuecore import ops
from queuecore.model.job import Job
from queuecore.ops.consume.outcomes import CRASH_GROUP
from queuecore.ops.inspect.reading import read_jobs
from queuecore.worker.engine.suspects import next_crash_groups
from tests.queuecore.worker.helpers import is_alive, runs_of, wait_for, wait_for_count, workers_of
from tests.queuedeck.site.programs import processes
from tests.support import wait_until


@pytest.fixture
def release(tmp_path):
    """The "hold" handlers run until this file exists."""
    return tmp_path / "release"


def test_sigterm_hands_long_jobs_back_and_a_restart_runs_them(spawn, queue, release):
    jobs = [queue.add(name, str(release)) for name in ("hold", "hold_async", "isolated hold")]
    first = spawn(grace=0.1)
    pids = [runs_of(queue, job)[0] for job in jobs]
    first.terminate()
    assert first.wait(30) == 0
    assert not any(map(is_alive, pids))
    back = ops.run(queue, read_jobs, [job.id for job in jobs])
    assert {(job.state, job.attempts_made, job.stalls) for job in back} == {("waiting", 0, 0)}
    release.touch()
    assert spawn(burst=True).wait(30) == 0
    assert queue.counts()["completed"] == 3


def test_sigterm_evicts_a_handler_that_blocks_the_loop(spawn, queue, release):
    job = queue.add("hold_the_loop", str(release))
    process = spawn(grace=0)
    runs_of(queue, job)
    process.terminate()
    assert process.wait(30) == 0
    back = queue.get_job(job.id)
    assert (back.state, back.attempts_made, back.stalls) == ("waiting", 0, 0)


def test_sigterm_to_the_whole_group_lets_jobs_finish(spawn, queue, release):
    jobs = [queue.add(name, str(release)) for name in ("hold", "isolated hold")]
    process = spawn(processes=1)
    for job in jobs:
        runs_of(queue, job)
    os.killpg(process.pid, signal.SIGTERM)
    wait_until(lambda: "worker_stopping" in process.output())
    late = queue.add("pid")
    release.touch()
    assert process.wait(30) == 0
    assert queue.counts()["completed"] == 2
    assert queue.get_job_state(late.id) == "waiting"


def test_a_second_ctrl_c_skips_the_grace_period(spawn, queue, release):
    job = queue.add("hold_async", str(release))
    process = spawn(grace=600)
    runs_of(queue, job)
    process.send_signal(signal.SIGINT)
    wait_until(lambda: "worker_stopping" in process.output())
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    assert queue.get_job_state(job.id) == "waiting"


def test_a_frozen_workers_result_is_refused(spawn, make_worker, queue, release):
    job = queue.add("hold", str(release))
    frozen = spawn(lease=0.5)
    runs_of(queue, job)
    frozen.send_signal(signal.SIGSTOP)
    release.touch()
    other = make_worker(lease=1)
    other.register("jobs", lambda job: "from B")
    other.run(burst=True)
    frozen.send_signal(signal.SIGCONT)
    wait_until(lambda: any(word in frozen.output() for word in ("result_refused", "lease_lost")))
    wait_for(queue, queue.add("pid"), "completed")
    assert queue.get_job(job.id).result == "from B"


def test_a_killed_workers_jobs_run_again_and_its_children_die(spawn, queue, release):
    jobs = [queue.add(name, str(release)) for name in ("hold", "isolated hold")]
    killed = spawn(lease=600)  # Its monitor hands them back.
    _, child = (runs_of(queue, job)[0] for job in jobs)
    killed.kill()
    wait_until(lambda: not is_alive(child))
    wait_for_count(queue, "waiting", 2)
    release.touch()
    assert spawn(burst=True).wait(30) == 0
    done = ops.run(queue, read_jobs, [job.id for job in jobs])
    assert {(job.state, job.stalls, job.attempts_made) for job in done} == {("completed", 0, 1)}


@pytest.mark.skipif(sys.platform != "linux", reason="The guard reads /proc.")
def test_a_lease_outlasts_a_handler_that_holds_the_gil(spawn, queue):
    job = queue.add("hold_the_gil")
    process = spawn(lease=6)
    runs_of(queue, job)
    first_end = queue.get_leases()[0].expires_at
    wait_until(lambda: queue.status().now > first_end + timedelta(seconds=0.2))
    assert queue.recover().requeued == []
    process.send_signal(signal.SIGALRM)
    assert wait_for(queue, job, "completed").attempts_started == 1


@pytest.mark.parametrize(
    ("name", "ahead", "behind", "lease"), [("kill", 2, 2, 30), ("kill_with_monitor", 0, 1, 1)]
)
def test_a_job_that_kills_workers_fails_and_its_neighbours_do_not(
    spawn, queue, name, ahead, behind, lease
):
    neighbour = {"name": "linger", "data": 0.05}
    jobs = queue.add_bulk([*[neighbour] * ahead, {"name": name}, *[neighbour] * behind])
    assert spawn(processes=1, lease=lease, burst=True).wait(90) == 0
    states = [queue.get_job_state(job.id) for job in jobs]
    assert states == ["completed"] * ahead + ["failed"] + ["completed"] * behind
    assert "stalled" in queue.get_job(jobs[ahead].id).error


def test_a_death_counts_only_against_the_first_of_the_jobs_that_must_run_alone():
    put_off, first = (Job("jobs", n, {CRASH_GROUP: "1", "processedOn": "5"}) for n in "21")
    assert next_crash_groups([put_off, first]) == {put_off: 1, first: None}


def test_isolated_jobs_succeed_fail_crash_and_are_killed(spawn, queue):
    process = spawn()
    fine = queue.add("isolated describe", {"id": 9007199254740993})
    failing, crashing = queue.add("isolated fail"), queue.add("isolated kill", attempts=2)
    slow, cancelled = queue.add("isolated spin", timeout=0.3), queue.add("isolated spin")
    (spinning,) = runs_of(queue, cancelled)
    queue.cancel_job(cancelled.id)
    wait_until(lambda: not is_alive(spinning))

    fine = wait_for(queue, fine, "completed")
    assert (fine.result["data"], fine.result["forked"], fine.progress) == (fine.data, 1, 100)
    assert fine.result["pid"] != process.pid
    assert "ValueError: from the child" in wait_for(queue, failing, "failed").traces[0]
    crashing = wait_for(queue, crashing, "failed")
    assert ("signal 9" in crashing.error, crashing.attempts_made) == (True, 2)
    assert wait_for(queue, slow, "failed").error == "Timed out after 0.3 s."
    wait_until(lambda: not any(map(is_alive, runs_of(queue, slow, 0))))
    assert wait_for(queue, queue.add("pid"), "completed").result == process.pid


def test_the_supervisor_replaces_the_crashed_but_not_the_dismissed(spawn, queue):
    supervisor = spawn(processes=2)
    wait_until(lambda: len(workers_of(queue)) == 2)
    crashed = workers_of(queue)[0].pid
    os.kill(crashed, signal.SIGKILL)
    wait_until(lambda: len({one.pid for one in workers_of(queue)} - {crashed}) == 2)
    wait_until(lambda: len(workers_of(queue)) == 2)
    for worker in workers_of(queue):
        queue.control_worker(worker.id, "stop")
    assert supervisor.wait(30) == 0
    assert f"Worker process {crashed} was killed by signal 9" in supervisor.output()


def test_children_are_recycled_by_job_count(spawn, queue):
    jobs = queue.add_bulk([{"name": "pid"}] * 12)
    assert spawn(processes=1, max_jobs=4, burst=True).wait(30) == 0
    pids = [queue.get_job(job.id).result for job in jobs]
    assert [pids.count(pid) for pid in set(pids)] == [4, 4, 4]


def test_children_are_recycled_by_memory_and_stop_when_orphaned(spawn, queue):
    supervisor = spawn(processes=1, max_memory=100 << 20)
    bloated = wait_for(queue, queue.add("hog", 100 << 20), "completed").result
    wait_until(lambda: not is_alive(bloated))
    job = queue.add("pid")
    wait_for_count(queue, "completed", 2)
    supervisor.kill()
    wait_until(lambda: not is_alive(queue.get_job(job.id).result))


def test_a_child_that_still_waits_for_redis_stops_when_orphaned(spawn, tmp_path):
    supervisor = spawn(processes=1, url=f"unix://{tmp_path}/absent.sock")
    wait_until(lambda: "is not available" in supervisor.output())
    (child,) = (pid for pid, (parent, _) in processes().items() if parent == supervisor.pid)
    supervisor.kill()
    wait_until(lambda: not is_alive(child))


def test_a_worker_that_cannot_start_ends_the_supervisor(spawn):
    supervisor = spawn(processes=2, lease=0)
    assert supervisor.wait(30) == 1
    assert "lease must be at least" in supervisor.output()


STOPPED_IN_A_FINALIZER = """
import os, signal, time
from queuecore.worker import Worker, supervise

class Dropped:
    def __del__(self):
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(50)

def build():
    Dropped()
    worker = Worker({url!r}, prefix={prefix!r})
    worker.register("jobs", print)
    return worker

raise SystemExit(supervise(build))
"""


def test_a_stop_that_python_drops_while_a_child_starts_is_not_lost(run_python, redis_url, prefix):
    ended = run_python(STOPPED_IN_A_FINALIZER.format(url=redis_url, prefix=prefix))
    assert "Exception ignored" in ended.stderr
    assert ended.returncode == 0
