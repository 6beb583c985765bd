"""Refusals of the app itself, and the one mapping from any error to an HTTP status."""

from queuecore import errors
from queuecore.errors import QueueError


class NotAuthenticated(QueueError):
    """Sign in, or send a valid token as `Authorization: Bearer TOKEN`."""

    code = "not_authenticated"


class Forbidden(QueueError):
    """You may not do this."""

    code = "forbidden"


class ReadOnly(Forbidden):
    """Queuedeck is in read-only mode, so nothing can be changed."""

    code = "read_only"


class InvalidArgument(errors.InvalidInput):
    """One argument of an action is not valid. Forms show the message beside `argument`."""

    def __init__(self, argument: str, message: str) -> None:
        super().__init__(message)
        self.argument = argument


class NotRecorded(QueueError):
    """The audit log cannot be written, so nothing was changed. Check the database."""

    code = "audit_unavailable"


class DatabaseUnavailable(QueueError):
    """The SQL database cannot be used. Check that it is up and migrated."""

    code = "database_unavailable"


class Discovering(errors.RedisUnavailable):
    """The scan for queues is still running. Try again in a moment."""


STATUSES: dict[type, int] = {
    errors.InvalidInput: 400,
    NotAuthenticated: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    errors.LimitExceeded: 413,
    errors.QueueFull: 429,
    errors.RedisUnavailable: 503,
    NotRecorded: 503,
    DatabaseUnavailable: 503,
    # What is left is a conflict with what Redis holds or allows: a wrong state, a corrupt job.
    QueueError: 409,
}


def http_status(error: QueueError) -> int:
    return next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)


def error_body(error: QueueError) -> dict[str, str]:
    return {"code": error.code, "detail": str(error)}
