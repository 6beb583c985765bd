import json
import subprocess

from queuecore import ops
from queuecore.ops.consume import heartbeats, workers
from tests.support import wait_until


def wait_for(queue, job, state):
    """The job as it is once it has reached that state."""
    wait_until(lambda: queue.get_job_state(job.id) == state, message=f"{job} never got {state}")
    return queue.get_job(job.id)


def wait_for_count(queue, state, count):
    wait_until(lambda: queue.counts()[state] == count, message=f"Never {count} {state}")


def add_many(queue, count, name="job", **options):
    return queue.add_bulk([{"name": name, "data": i, **options} for i in range(count)])


def workers_of(queue):
    client = ops.client(queue)
    return client.run(workers.list_workers(client, [queue.name]))


def publish_heartbeat(queue, worker_id, process, load):
    report = heartbeats.dump_report(
        json.dumps(process), heartbeats.dump_load(load), running=load.running
    )
    ops.client(queue).run(heartbeats.beat(worker_id, [(ops.ref(queue), "running", report)]))


def runs_of(queue, job, count=1):
    """The pids that app.py's handlers logged for a job, once it has started that often."""
    wait_until(lambda: queue.get_job_logs(job.id).count >= count)
    return [int(line) for line in queue.get_job_logs(job.id).lines]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def actions(caplog):
    return [record.action for record in caplog.records if hasattr(record, "action")]
