"""For the worker command to load: Sentry as a project sets it up, and a receiver of endings."""

import os

from queuedeck.tasks import compat
from tests.support import sentry

sentry.init(os.environ["TEST_SENTRY_FILE"])
compat.signals.task_finished.connect(lambda **_: print("finished", flush=True), weak=False)
