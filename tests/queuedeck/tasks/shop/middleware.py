"""A project's middleware, in a module that makes a queue as it is imported."""

import os

from django.contrib.auth.models import Group

from queuedeck.jobs import get_queue

parcels = get_queue("parcels")


class Announcing:
    def on_add(self, job):
        job.headers["tenant"] = "acme"

    def on_start(self):
        print("started", flush=True)

    def on_fork(self):
        print("forked", os.getpid(), flush=True)

    def around(self, job):
        print(
            "around", job.headers["tenant"], Group.objects.filter(name="none").count(), flush=True
        )
        yield

    def on_end(self, job):
        Group.objects.create(name=f"{job.state} for {job.headers['tenant']}")
