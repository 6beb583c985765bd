"""A Django worker for the chains and fan-outs of task_flows.py. Its one argument is JSON."""

import json
import sys
import threading

import django
from django.conf import settings

from tests.chaos.task_flows import PARTS, PREFIX, QUEUES
from tests.chaos.worker import end_with_parent
from tests.chaos.workload import LEASE_MS

tasks = {}


def launch(key, last_part):
    from queuedeck.tasks import call, chain, fan_out

    elsewhere = tasks[part].using(queue_name=QUEUES[1])
    parts = [call(elsewhere, key, number) for number in range(PARTS - 1)]
    last = call(elsewhere, key, PARTS - 1, fails=last_part == "fails")
    parts.append(chain(last.options(expires=0.001 if last_part == "may expire" else None)))
    flow = fan_out(parts).then(call(tasks[then], key)).on_failure(call(tasks[on_failure], key))
    flow.options(job_id=f"{key}-flow").enqueue()


def part(key, number, fails=False):
    if fails:
        raise RuntimeError(key)
    return number


def then(results, key): ...


def on_failure(error, key): ...


def main(url, name):
    threading.Thread(target=end_with_parent, daemon=True).start()
    settings.configure(
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "queuedeck"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        TASKS={"default": {"BACKEND": "queuedeck.tasks.RedisBackend", "QUEUES": QUEUES}},
        QUEUEDECK={"REDIS_URL": url, "PREFIX": PREFIX},
    )
    django.setup()
    from queuedeck.tasks import compat
    from queuedeck.worker.building import build_worker
    from queuedeck.worker.declarations import find_handlers

    tasks.update({one: compat.framework.task(one) for one in (launch, part, then, on_failure)})
    options = {"name": name, "lease": LEASE_MS / 1000, "grace": 1, "max_stalls": 1000}
    build_worker(find_handlers(), **options).run()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
