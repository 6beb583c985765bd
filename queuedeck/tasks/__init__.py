"""A backend for Django's tasks framework."""

from queuedeck.tasks.backend import RedisBackend
from queuedeck.tasks.options import TaskOptions, job_options

__all__ = ["RedisBackend", "TaskOptions", "job_options"]
