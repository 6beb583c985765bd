"""A backend for Django's tasks framework."""

from queuedeck.tasks.backend import RedisBackend
from queuedeck.tasks.options import job_options

__all__ = ["RedisBackend", "job_options"]
