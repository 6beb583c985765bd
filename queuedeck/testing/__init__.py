"""For a project's tests: see what was enqueued, and run it, with no Redis and no worker."""

from queuedeck.testing.capturing import CapturedJobs, capture_jobs

__all__ = ["CapturedJobs", "capture_jobs"]
