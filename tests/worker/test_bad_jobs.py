"""One bad job hurts only itself, in real processes. The handlers are in bad_handlers.py."""

import json
import os
import signal
import sys
from itertools import accumulate

import pytest

from tests.support import wait_until
from tests.worker.helpers import is_alive, wait_for, wait_for_count, workers_of

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="The monitor reads /proc.")


class Stage:
    def __init__(self, queue, directory):
        self.queue, self.gate, self.runs = queue, directory / "gate", directory / "runs"
        self.runs.touch()

    def add(self, name, **options):
        return self.queue.add(name, {"gate": str(self.gate), "runs": str(self.runs)}, **options)

    def events(self, job=None):
        rows = [line.split() for line in self.runs.read_text().splitlines()]
        return [(event, int(pid)) for event, id, pid in rows if job is None or id == job.id]

    def started(self, *jobs):
        """The pid of the last one's first run."""
        wait_until(lambda: all(map(self.events, jobs)))
        return self.events(jobs[-1])[0][1]

    def neighbours(self):
        jobs = [self.add(name) for name in ("waits", "waits_async") * 2]
        self.started(*jobs)
        return jobs

    def assert_unharmed(self, jobs):
        self.gate.touch()
        done = [wait_for(self.queue, job, "completed") for job in jobs]
        assert {(job.attempts_made, job.stalls, job.error) for job in done} == {(1, 0, None)}


def logged_about(process, job):
    """The actions that reached the program's own log handler, which prints JSON."""
    records = [json.loads(line) for line in process.output().splitlines() if line[:1] == "{"]
    return [record["action"] for record in records if record.get("job_id") == job.id]


@pytest.fixture
def stage(queue, tmp_path):
    return Stage(queue, tmp_path)


def test_a_stuck_handler_costs_its_process_and_never_runs_beside_itself(spawn, queue, stage):
    supervisor = spawn(processes=1, grace=0)
    neighbours, stuck = stage.neighbours(), stage.add("sleeps", timeout=0.1, attempts=2)
    first = stage.started(stuck)
    wait_until(lambda: len(stage.events(stuck)) == 2)
    assert not is_alive(first)
    stuck = wait_for(queue, stuck, "failed")
    assert (stuck.error, stuck.attempts_made) == ("Timed out after 0.1 s.", 2)
    assert "in sleeps" in stuck.traces[0]
    assert "job_stuck" in supervisor.output()
    stage.assert_unharmed(neighbours)


@on_linux
@pytest.mark.parametrize("name", ["regex", "big_sum"])
def test_a_call_that_holds_the_gil_still_times_out(spawn, queue, stage, name):
    spawn(processes=1, grace=0)
    neighbours, hog = stage.neighbours(), stage.add(name, timeout=0.2)
    hog = wait_for(queue, hog, "failed")
    assert hog.error.startswith("Timed out after 0.2 s. It held Python's global lock")
    stage.assert_unharmed(neighbours)


@on_linux
def test_a_regex_on_the_loop_is_stopped_and_its_process_lives(spawn, queue, stage):
    process = spawn()
    neighbours = [stage.add("waits_async", timeout=600) for _ in range(2)]
    stage.started(*neighbours)
    assert "in regex" in wait_for(queue, stage.add("regex_async", timeout=0.2), "failed").traces[0]
    cancelled = stage.add("regex_async")
    stage.started(cancelled)
    queue.cancel_job(cancelled.id)
    stage.assert_unharmed(neighbours)
    assert {pid for _, pid in stage.events()} == {process.pid}


@on_linux
def test_a_bare_worker_that_is_blocked_says_so_gives_its_jobs_up_and_obeys_sigterm(
    spawn, queue, stage
):
    process = spawn(grace=0)
    neighbours, hog = stage.neighbours(), stage.add("regex", timeout=0.2, attempts=5)
    hog = wait_for(queue, hog, "failed")
    assert (hog.attempts_made, "not tried again" in hog.error) == (1, True)
    wait_for_count(queue, "waiting", len(neighbours))
    (shown,) = wait_until(lambda: [one for one in workers_of(queue) if one.state == "unwell"])
    assert "holds Python's global lock" in shown.problem
    process.terminate()
    process.wait(30)
    spawn()
    stage.assert_unharmed(neighbours)


def test_a_loop_that_will_not_be_freed_costs_its_process(spawn, queue, stage):
    spawn(processes=1, grace=0)
    neighbours, bad = stage.neighbours(), stage.add("swallows_stops", timeout=0.1)
    assert wait_for(queue, bad, "failed").error.startswith("Timed out after 0.1 s.")
    stage.assert_unharmed(neighbours)


@pytest.mark.parametrize("name", ["segfaults", "segfaults_in_a_subtask"])
def test_a_crash_is_charged_to_the_job_that_crashed(spawn, queue, stage, name):
    supervisor = spawn(processes=1, lease=600)
    neighbours, bad = stage.neighbours(), stage.add(name, attempts=2)
    bad = wait_for(queue, bad, "failed")
    assert bad.error == "It crashed its worker's process: Segmentation fault."
    assert (bad.attempts_made, "in segfaults" in bad.traces[0]) == (2, True)
    assert "Fatal Python error" in supervisor.output()
    wait_until(lambda: logged_about(supervisor, bad) == ["job_retrying", "job_failed"])
    wait_for_count(queue, "active", len(neighbours))  # Side by side again.
    assert {job.note for job in queue.read_jobs([job.id for job in neighbours])} == {None}
    stage.assert_unharmed(neighbours)


def test_an_exit_that_names_no_job_is_narrowed_down_to_its_cause(spawn, queue, stage):
    neighbours = [stage.add("lingers") for _ in range(15)]
    bad = stage.add("exits", attempts=9)
    supervisor = spawn(processes=1, concurrency=16, lease=600, burst=True)
    assert supervisor.wait(110) == 0
    assert logged_about(supervisor, bad)[-1] == "job_failed"
    assert queue.get_job(bad.id).error == "job stalled more than allowable limit"
    done = queue.read_jobs([job.id for job in neighbours])
    assert {(job.state, job.attempts_made) for job in done} == {("completed", 1)}
    peaks = []
    for pid in {pid for event, pid in stage.events() if event == "end"}:
        steps = [1 if event == "start" else -1 for event, one in stage.events() if one == pid]
        peaks.append(max(accumulate(steps)))
    assert max(peaks) > 1


@pytest.mark.parametrize("name", ["cleans_up", "cleans_up_async"])
def test_an_isolated_handler_cleans_up_before_it_is_killed(spawn, queue, stage, name):
    spawn()
    job = stage.add(f"isolated {name}")
    pid = stage.started(job)
    queue.cancel_job(job.id)
    wait_until(lambda: not is_alive(pid))
    assert stage.events(job) == [("start", pid), ("finally:cancelled", pid)]


def test_multiprocessing_works_as_in_any_program(spawn, queue, stage):
    names = ("uses_multiprocessing", "uses_multiprocessing_async", "isolated uses_multiprocessing")
    jobs = [stage.add(name) for name in names]
    assert spawn(processes=1, concurrency=1, burst=True).wait(60) == 0
    for job in queue.read_jobs([job.id for job in jobs]):
        assert job.result == [[1, 2], -signal.SIGTERM], job.error
        assert queue.get_job_logs(job.id).lines == ["from a child"]


@pytest.mark.parametrize("processes", [None, 1])
def test_ctrl_c_to_the_group_fails_no_job_that_runs_a_program(spawn, queue, stage, processes):
    process = spawn(processes=processes, grace=0.5)
    job = stage.add("runs_a_program")
    program = stage.started(job)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(30) == 0
    back = wait_for(queue, job, "waiting")
    assert (back.attempts_made, back.stalls, back.error) == (0, 0, None)
    wait_until(lambda: not is_alive(program))


@pytest.mark.parametrize("processes", [None, 1])
def test_a_stop_ends_the_process_whatever_a_handler_left_running(spawn, queue, stage, processes):
    process = spawn(processes=processes, grace=0)
    child = wait_for(queue, stage.add("leaves_things_running"), "completed").result
    process.terminate()
    process.wait(30)
    wait_until(lambda: not is_alive(child))


def test_a_replacement_starts_beside_a_long_job_and_keeps_to_the_concurrency(spawn, queue, stage):
    spawn(processes=1, concurrency=2, max_memory=150 << 20)
    long = stage.add("waits")
    old = stage.started(long)
    wait_for(queue, queue.add("hog", 150 << 20), "completed")
    wait_until(lambda: len(workers_of(queue)) == 2)
    second, third = stage.add("waits"), stage.add("waits")
    assert stage.started(second) != old
    wait_until(lambda: sum(one.running for one in workers_of(queue)) == 2)
    assert (is_alive(old), queue.get_job_state(third.id)) == (True, "waiting")
    stage.assert_unharmed([long, second, third])
    wait_until(lambda: not is_alive(old))


@pytest.mark.parametrize("victim", ["worker", "worker's group", "fork server"])
def test_an_isolated_job_does_not_outlive_those_who_look_after_it(spawn, queue, stage, victim):
    job = stage.add("isolated names_its_parent")
    spawn(processes=1)
    first = stage.started(job)
    wait_for(queue, stage.add("forks"), "completed")  # That process has the worker's sockets.
    (worker,) = wait_until(lambda: workers_of(queue))
    pids = {"worker": worker.pid, "worker's group": -worker.pid}
    os.kill(pids.get(victim) or queue.get_job(job.id).progress, signal.SIGKILL)
    wait_until(lambda: len(stage.events(job)) == 2)
    assert not is_alive(first)
    assert queue.get_job(job.id).attempts_made == 0


def test_a_handler_that_is_stuck_in_logging_still_costs_its_process(spawn, queue, stage):
    spawn(processes=1, grace=0)
    neighbours, bad = stage.neighbours(), stage.add("hangs_in_logging", timeout=0.1)
    assert wait_for(queue, bad, "failed").error == "Timed out after 0.1 s."
    stage.assert_unharmed(neighbours)
