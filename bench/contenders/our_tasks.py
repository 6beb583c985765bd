"""A django.tasks task on Queuedeck's backend, run by the worker command of a host project."""

import django
from common import CONCURRENCY, JOBS, QUEUE, SCENARIO, URL, count, data_of, report
from django.conf import settings
from django.core.management import call_command

settings.configure(
    SECRET_KEY="bench",
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "queuedeck"],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "file:db?mode=memory&cache=shared",
        }
    },
    QUEUEDECK={"REDIS_URL": URL},
    TASKS={"default": {"BACKEND": "queuedeck.tasks.RedisBackend", "QUEUES": [QUEUE]}},
)
django.setup()

if django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task


@task(queue_name=QUEUE)
def job(data):
    count(data)


if SCENARIO == "fill":
    for n in range(JOBS):
        job.enqueue(data_of(n))
    report()
else:
    call_command("migrate", verbosity=0)
    call_command("queuedeck_worker", concurrency=CONCURRENCY)
