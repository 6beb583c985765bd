"""Middleware that opens the pool of connections before the fork for isolated jobs."""

from django.db import connection

from tests.queuedeck.tasks.shop.tasks import session


class OpenPool:
    def on_start(self):
        print("pooled session", session()[1], flush=True)
        connection.close()
