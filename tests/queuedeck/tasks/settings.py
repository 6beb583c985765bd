"""The test project with a task backend, as the processes that these tests start see it."""

import json
import os

from tests.settings import *  # noqa: F403
from tests.settings import DATABASES, INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.queuedeck.tasks.shop"]
TASKS = {"default": {"BACKEND": "queuedeck.tasks.RedisBackend", "QUEUES": ["default", "slow"]}}
if database := os.getenv("TEST_DATABASE"):
    DATABASES = {"default": json.loads(database)}
if redis := os.getenv("TEST_QUEUEDECK"):
    QUEUEDECK = json.loads(redis)
if logging := os.getenv("TEST_LOGGING"):
    LOGGING = json.loads(logging)
