import argparse
import os
import platform
from importlib import import_module

from bench.report import print_table
from bench.stage import Stage
from queuecore import ops
from queuecore.ops.inspect.server import server_info
from tests.support.redis_server import RedisServer

PARTS = {
    "applications": "Work as applications have it, beside Node BullMQ",
    "throughput": "Empty jobs on loopback, beside Node BullMQ",
    "network": "Thousands of queues over a network",
    "sweeps": "Whole states, beside Node BullMQ",
    "python_queues": "Beside the Python queues",
    "celery_tasks": "Django tasks on PostgreSQL, beside Celery",
    "batches": "Batches of 500 into PostgreSQL, beside one job at a time",
    "console": "Beside bull-board",
    "job_types": "Job types and memory",
    "alerts": "Alerts and the team",
    "groups": "Groups, beside GroupMQ",
    "operating": "The command line, moves, and lists over many queues",
    "workflows": "Workflows, beside DBOS",
    "kinds": "Other kinds of job",
    "scale": "Many queues, keys, schedulers and running jobs, and a cluster",
    "features": "Each feature through each interface, at two sizes",
    "sizes": "Every interface at three sizes",
}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--runs", type=int, default=3, help="runs of each row (3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of jobs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {min(unknown)}")

    with RedisServer() as server:
        stage = Stage(server)
        info = ops.run(stage.connection, server_info)
        print(
            f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
            f"{info.name} {info.version}. Medians of {options.runs} runs, with their range."
        )
        for part in options.parts or PARTS:
            measure = import_module(f"bench.{part}").measure
            table = measure(stage, options.runs, lambda jobs: max(round(jobs * options.scale), 1))
            print(f"\n### {PARTS[part]}\n")
            print_table(table)


main()
