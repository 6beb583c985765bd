"""One Django project on PostgreSQL, with default settings, under Queuedeck or under Celery."""

import os
import sys
import time
import warnings

import django
from common import CONCURRENCY, JOBS, SCENARIO, SETTINGS, URL, report
from django.conf import settings
from django.core.management import call_command

IS_OURS = SETTINGS["side"] == "ours"
settings.configure(
    SECRET_KEY="bench",
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", *["queuedeck"] * IS_OURS],
    DATABASES={"default": SETTINGS["database"]},
    QUEUEDECK={"REDIS_URL": URL},
    TASKS={"default": {"BACKEND": "queuedeck.tasks.RedisBackend"}},
)
django.setup()
# A byte for each task that has run, from however many processes.
TALLY = os.open(SETTINGS["tally"], os.O_WRONLY | os.O_APPEND)


def look_up(user_id: int, text: str) -> None:
    from django.contrib.auth.models import User

    User.objects.filter(pk=user_id).exists()
    os.write(TALLY, b".")


def ours():
    from queuedeck.tasks import call, compat, enqueue_many

    task = compat.framework.task(look_up)
    if SCENARIO == "migrate":
        return call_command("migrate", verbosity=0)
    if SCENARIO == "process":
        return call_command("queuedeck_worker", processes=SETTINGS["processes"])
    return lambda jobs: enqueue_many(call(task, n, SETTINGS["text"]) for n in range(jobs))


def celery():
    from celery import Celery, group

    os.environ["DJANGO_SETTINGS_MODULE"] = "__main__"  # Which turns on its support for Django.
    app = Celery(broker=URL)
    task = app.task(name="look_up")(look_up)
    if SCENARIO == "process":
        warnings.simplefilter("ignore")  # About running as root.
        pool = ["--pool", SETTINGS["pool"], "-c", str(CONCURRENCY), "-n", f"w{os.getpid()}"]
        return app.worker_main(["--quiet", "worker", *pool])
    return lambda jobs: group(task.s(n, SETTINGS["text"]) for n in range(jobs)).apply_async()


sys.argv = sys.argv[:1]
enqueue = ours() if IS_OURS else celery()
if SCENARIO == "fill":
    enqueue(JOBS - JOBS // 2)  # Connects and warms up.
    began, cpu = time.monotonic(), time.process_time()
    enqueue(JOBS // 2)
    report(seconds=time.monotonic() - began, cpu=time.process_time() - cpu)
else:
    report()
