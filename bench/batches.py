"""A row in PostgreSQL for each job: one insert for 500 jobs, beside one insert for each."""

import psycopg

from bench import peers
from bench.report import Row
from tests.support.sql_servers import postgres

BATCH = 500
# The peer is the same worker without batches. Each side is judged by its best concurrency.
SIDES = {"ours": ("batches", 100_000, (1, 2, 4)), "peer": ("singles", 10_000, (4, 16, 48))}


def _rate(stage, dsn, scenario, jobs, concurrency):
    stage.clear()
    stage.fill(jobs)
    with psycopg.connect(dsn, autocommit=True) as database:
        database.execute("DROP TABLE IF EXISTS events")
        database.execute("CREATE TABLE events (n integer PRIMARY KEY, text text)")
        settings = {"jobs": jobs, "concurrency": concurrency, "dsn": dsn, "batch": BATCH}
        with stage.start(peers.python("inserts.py"), scenario, **settings) as result:
            seconds = result()["seconds"]
            stage.expect(completed=jobs)
        assert database.execute("SELECT count(*) FROM events").fetchone() == (jobs,)
    return jobs / seconds


def measure(stage, runs, size):
    row = Row(f"Insert a row for each job, in batches of {BATCH}", "jobs/s", target=10)
    with postgres(durable=True) as server:
        dsn = "host={HOST} port={PORT} user={USER} dbname={NAME}".format(**server)
        for _ in range(runs):
            for side, (scenario, jobs, concurrencies) in SIDES.items():
                for concurrency in concurrencies:
                    rate = _rate(stage, dsn, scenario, size(jobs), concurrency)
                    row.add(side, rate, f"concurrency {concurrency}")
    return [row]
