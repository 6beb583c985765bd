"""Runs jobs under Sentry, whose transport writes each event to a file as a line of JSON.

Usage: sentry_app.py URL PREFIX FILE, then "supervised" to run it so.
"""

import ctypes
import logging
import os
import sys
import time

import sentry_sdk

from queuecore import DoNotRetry, RetryLater, Worker
from queuecore.worker import supervise
from tests.support import sentry

url, prefix, path, *supervised = sys.argv[1:]


def act(job):
    if user := job.data.get("user"):
        sentry_sdk.set_user({"id": user})
        sentry_sdk.set_tag("tenant", user)
        sentry_sdk.add_breadcrumb(message=f"by {user}")
    match job.data.get("do"):
        case "raise":
            raise ValueError(f"No luck with {job.data.get('password')}")
        case "log and raise":
            try:
                raise DoNotRetry("Logged too")
            except DoNotRetry:
                logging.getLogger("shop").exception("It failed")
                raise
        case "recover" if job.attempt == 1:
            raise ValueError("Only once")
        case "put off":
            raise RetryLater(3600, "Not yet")
        case "hang":
            job.sleep(60)
        case "die":
            os._exit(3)
        case "crash":
            ctypes.string_at(0)
        case "return nonsense":
            return time
    return None


async def act_async(job):
    return act(job)


def build():
    worker = Worker(url, prefix=prefix, max_stalls=0)
    worker.register("jobs", act, backoff=0)
    worker.register("jobs", act_async, name="async", backoff=0)
    worker.register("jobs", act, name="isolated", isolation="process", backoff=0)
    return worker


sentry.init(path, auto_enabling_integrations=False)
sentry_sdk.set_tag("service", "shop")
if supervised:
    supervise(build, burst=True)
else:
    build().run(burst=True)
