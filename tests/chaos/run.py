"""One chaos run: set the stage, play the faults under load, let it settle, collect the evidence."""

import signal
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress

from queuecore import ops
from queuecore.ops.inspect.listing import list_ids
from tests.chaos import task_flows, workflows
from tests.chaos.actors import Operator, Producer, set_up_queues
from tests.chaos.checker import Evidence
from tests.chaos.failovers import without_undone
from tests.chaos.faults import ROUND_SECONDS, WORKER_TRACKS, Faults
from tests.chaos.ledger import read_ledger
from tests.chaos.plants import planted
from tests.chaos.snapshot import counted_by_groups, take_snapshot
from tests.chaos.stage import Aborted, Stage
from tests.chaos.web import FEWEST_JOBS, BulkRetry
from tests.chaos.workload import PREFIX, QUEUES, SCHEDULES, TENANT_QUEUES, now_ms


def run_chaos(
    directory, jobs, rounds, seed, time_limit, plant=None, topology="single", tracks=None, web=True
):
    """The seed fixes the order and length of the faults, though not every race."""
    with Stage(directory, seed, time_limit, plant) as stage, planted(plant):
        stage.build(topology)
        tracks = tracks or (*WORKER_TRACKS, *stage.redis.tracks)
        set_up_queues(stage.connection)
        stage.start_workers()
        if "task workers" in tracks:
            task_flows.start_workers(stage)
        with ThreadPoolExecutor(16) as pool:
            try:
                _play(stage, pool, jobs, rounds, tracks, web)
            finally:
                stage.aborted.set()
        stage.aborted.clear()
        # What has not settled in time is for the checker to name.
        with suppress(Aborted):
            _settle(stage)
        for worker in stage.ours + stage.nodes + stage.task_workers:
            worker.end()
        for worker in stage.supervisors:
            worker.end(signal.SIGTERM)
        with stage.redis.client() as client:
            for queue in TENANT_QUEUES:
                stage.ledger.write("groups", queue=queue, jobs=counted_by_groups(client, queue))
            task_flows.record_jobs(client, stage.ledger)
            return without_undone(Evidence(read_ledger(directory), take_snapshot(client)))


def _play(stage, pool, jobs, rounds, tracks, web):
    calm, sync, awaited = threading.Event(), Producer(stage, "sync"), Producer(stage, "async")
    share = jobs // 2 + 1, rounds * ROUND_SECONDS, calm
    load = [
        pool.submit(sync.flood, *share),
        pool.submit(awaited.flood_with_asyncio, *share),
        pool.submit(Producer(stage, "trickle").trickle, calm),
        pool.submit(Producer(stage, "tenants").serve_tenants, calm),
        pool.submit(Producer(stage, "unruly").provoke, calm),
        pool.submit(workflows.produce, stage, calm),
        pool.submit(Operator(stage).work, calm),
    ]
    if stage.task_workers:
        load.append(pool.submit(task_flows.produce, stage, calm))
    if web and stage.proxy:
        count = max(jobs // 10, FEWEST_JOBS)
        load.append(pool.submit(BulkRetry(stage).play, Producer(stage, "refunds"), count))

    def is_all_added():
        for task in load:
            if task.done():
                task.result()
        return sync.stored + awaited.stored >= jobs

    _finish([pool.submit(Faults(stage, track).play, rounds, is_all_added) for track in tracks])
    stage.ledger.write("calm", dropped=stage.proxy.dropped if stage.proxy else 0)
    calm.set()
    _finish(load)


def _finish(tasks):
    for task in wait(tasks, return_when=FIRST_EXCEPTION).done:
        task.result()


def _settle(stage):
    since, ticks = now_ms(), stage.connection.queue("ticks")

    def has_fired(name):
        ids = ops.run(ticks, list_ids, "completed", limit=10).items
        return any(i.startswith(f"repeat:{name}:") and int(i.split(":")[2]) > since for i in ids)

    stage.until(lambda: not any(map(stage.is_busy, set(QUEUES) - {"ticks"})))
    task_flows.settle(stage)
    # A heartbeat tells the groups what Node's workers have done.
    shared = stage.connection.queue("shared-tenants")
    stage.until(lambda: not any(group.running or group.deferred for group in shared.get_groups()))
    with stage.redis.client() as client:
        # Until its ending is heard, a job that was deleted or retried is kept as a copy.
        unheard = [f"{PREFIX}:{queue}:ext:endings" for queue in set(QUEUES) - {"ticks"}]
        stage.until(lambda: not client.exists(*unheard))
    stage.until(lambda: all(map(has_fired, SCHEDULES)))
    stage.until(lambda: ticks.pause() or not ticks.counts()["active"])
