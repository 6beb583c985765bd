"""DBOS's workflows. They are called directly, which is faster than through one of its queues."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

from common import CONCURRENCY, JOBS, SCENARIO, SETTINGS, data_of, report
from dbos import DBOS

STEPS = 5
where = SETTINGS["database"]
url = f"postgresql://{where['USER']}@/dbos_{os.getpid()}?host={where['HOST']}&port={where['PORT']}"
config = {"name": "bench", "system_database_url": url, "log_level": "ERROR"}
DBOS(config=config | {"run_admin_server": False, "sys_db_pool_size": CONCURRENCY + 4})


@DBOS.step()
def nothing():
    pass


@DBOS.step()
async def nothing_async():
    pass


@DBOS.workflow()
def flow(data):
    for _ in range(STEPS):
        nothing()


@DBOS.workflow()
async def flow_async(data):
    for _ in range(STEPS):
        await nothing_async()


def steps_def(jobs):
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(flow, map(data_of, range(jobs))))


async def steps_async(jobs):
    numbers = iter(range(jobs))

    async def one_after_another():
        for n in numbers:
            await flow_async(data_of(n))

    await asyncio.gather(*(one_after_another() for _ in range(CONCURRENCY)))


DBOS.launch()
with asyncio.Runner() as runner:
    for jobs in (CONCURRENCY, JOBS):  # The first opens its connections.
        began = time.monotonic()
        steps_def(jobs) if SCENARIO == "steps_def" else runner.run(steps_async(jobs))
    report(seconds=time.monotonic() - began)
