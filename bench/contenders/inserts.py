"""`def` handlers that store each job's data in PostgreSQL, with a connection for each thread."""

import threading

import psycopg
from common import CONCURRENCY, QUEUE, SCENARIO, SETTINGS, URL, count

from queuecore import Worker

local = threading.local()


def cursor():
    if not hasattr(local, "cursor"):
        local.cursor = psycopg.connect(SETTINGS["dsn"], autocommit=True).cursor()
    return local.cursor


def store_one(job):
    cursor().execute("INSERT INTO events VALUES (%(n)s, %(text)s)", job.data)
    count(job.data)


def store_many(jobs):
    rows = f"[{','.join(job.data_text for job in jobs)}]"
    insert = "INSERT INTO events SELECT * FROM json_populate_recordset(NULL::events, %s)"
    cursor().execute(insert, [rows])
    for job in jobs:
        count(job.data)


worker = Worker(URL)
if SCENARIO == "batches":
    worker.handler(QUEUE, concurrency=CONCURRENCY, batch=SETTINGS["batch"])(store_many)
else:
    worker.handler(QUEUE, concurrency=CONCURRENCY)(store_one)
worker.run()
