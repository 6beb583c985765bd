"""The Python queues, each with its default settings, in one process with threads or asyncio."""

import asyncio
import sys
import warnings

from common import CONCURRENCY, JOBS, QUEUE, SCENARIO, SETTINGS, URL, count, data_of, report

FILLING = SCENARIO == "fill"


async def bullmq():
    from bullmq import Queue, Worker

    async def handle(job, token):
        count(job.data)

    if FILLING:
        jobs = [{"name": "job", "data": data_of(n)} for n in range(JOBS)]
        return await Queue(QUEUE, {"connection": URL}).addBulk(jobs)
    worker = Worker(QUEUE, handle, {"connection": URL, "concurrency": CONCURRENCY})
    await asyncio.Event().wait()
    return worker


async def saq():
    from saq import Queue, Worker

    async def handle(context, *, data):
        count(data)

    queue = Queue.from_url(URL, name=QUEUE)
    if not FILLING:
        return await Worker(queue, [("job", handle)], concurrency=CONCURRENCY).start()
    return [await queue.enqueue("job", data=data_of(n)) for n in range(JOBS)]


def dramatiq():
    import dramatiq
    from dramatiq.brokers.redis import RedisBroker

    broker = RedisBroker(url=URL)
    actor = dramatiq.actor(count, broker=broker, queue_name=QUEUE)
    if FILLING:
        return [actor.send(data_of(n)) for n in range(JOBS)]
    broker.emit_after("process_boot")
    dramatiq.Worker(broker, worker_threads=CONCURRENCY).start()
    return asyncio.Event().wait()


def celery():
    from celery import Celery

    app = Celery(broker=URL)
    task = app.task(name="job")(count)
    if FILLING:
        return [task.delay(data_of(n)) for n in range(JOBS)]
    warnings.simplefilter("ignore")  # About running as root.
    app.conf.worker_redirect_stdouts = False
    pool = "solo" if CONCURRENCY == 1 else "threads"
    return app.worker_main(["--quiet", "worker", "--pool", pool, "-c", str(CONCURRENCY)])


def huey():
    from huey import RedisHuey

    queue = RedisHuey(QUEUE, url=URL)
    task = queue.task()(count)
    if FILLING:
        return [task(data_of(n)) for n in range(JOBS)]
    return queue.create_consumer(workers=CONCURRENCY).run()


def rq():
    from redis import Redis
    from rq import Queue, SimpleWorker

    queue = Queue(QUEUE, connection=Redis.from_url(URL))
    if FILLING:
        return queue.enqueue_many([Queue.prepare_data(count, [data_of(n)]) for n in range(JOBS)])
    return SimpleWorker([queue], connection=queue.connection).work(logging_level="WARNING")


sys.argv = sys.argv[:1]
outcome = globals()[SETTINGS["peer"]]()
if asyncio.iscoroutine(outcome):
    asyncio.run(outcome)
report(seconds=0)
