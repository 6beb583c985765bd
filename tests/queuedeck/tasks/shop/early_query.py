"""Uses the database as it is imported, and so before the worker forks."""

from tests.queuedeck.tasks.shop.tasks import session

print("parent session", session()[1], flush=True)
