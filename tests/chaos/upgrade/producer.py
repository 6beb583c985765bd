"""Adds every kind of job that its release knows, until a file tells it to stop."""

import itertools
import time
from pathlib import Path
from uuid import uuid4

import django

KINDS = {
    "plain": {},
    "prioritized": {"priority": 3},
    "delayed": {"delay": 1},
    "retried": {"attempts": 2, "backoff": 0.2},
    "slow": {},
}
NEW_KINDS = {
    "with headers": {"headers": {"tenant": "acme"}, "expires": 3600},
    "retried with a ceiling": {
        "attempts": 2,
        "backoff": {"type": "exponential", "delay": 0.1, "max": 1},
    },
    "grouped": {"group": "acme"},
    "retried in order": {"group": "ordered", "attempts": 2, "backoff": 0.1},
}


def main():
    django.setup()
    from django.db import transaction
    from project import RELEASE, bill, ledger

    from queuedeck.jobs import get_queue

    queue, numbers = get_queue("shared"), itertools.count()

    def data(kind):
        key = f"{RELEASE}-{next(numbers)}"
        ledger.write("added", key=key, job=kind)
        more = {"failures": int(kind.startswith("retried")), "sleep": 2 * (kind == "slow")}
        return {"key": key, **more}

    if RELEASE == "new":
        queue.set_group_limits(concurrency=2)
        queue.set_group_limits("ordered", ordered=True)
    while not Path(f"stop-{RELEASE}").exists():
        for kind, options in (KINDS | NEW_KINDS if RELEASE == "new" else KINDS).items():
            queue.add("work", data(kind), **options)
        child = {"name": "work", "data": data("child")}
        queue.add_flow({"name": "work", "data": data("parent"), "children": [child]})
        with transaction.atomic():
            bill.enqueue(data("task")["key"], uuid4() if RELEASE == "new" else str(uuid4()))
        # With autocommit off, only the duty that sweeps the outbox sees the commit.
        transaction.set_autocommit(False)
        queue.add("work", data("swept"))
        if RELEASE == "new":
            job = queue.add("workflow", told := data("workflow"))
            queue.signal(job.id, "go")
            for part in ("step", "child"):
                ledger.write("added", key=f"{told['key']} {part}", job=f"workflow's {part}")
        transaction.commit()
        transaction.set_autocommit(True)
        time.sleep(1)


if __name__ == "__main__":
    main()
