"""Every failure as `{"code", "detail"}` with its status."""

import logging
from dataclasses import dataclass

from django.core.exceptions import (
    BadRequest,
    PermissionDenied,
    RequestDataTooBig,
    SuspiciousOperation,
)
from django.core.signals import got_request_exception
from django.http import HttpRequest, UnreadablePostError
from django.http.multipartparser import MultiPartParserError

from queuecore.errors import InvalidInput, LimitExceeded, QueueError, QueueFull
from queuedeck.database_errors import unavailable
from queuedeck.errors import Forbidden, http_status

logger = logging.getLogger("django.request")


class MethodNotAllowed(QueueError):
    code = "method_not_allowed"


class LengthRequired(QueueError):
    """Send the body with a Content-Length header, not in chunks."""

    code = "length_required"


class CsrfFailed(Forbidden):
    code = "csrf_failed"


class Unexpected(QueueError):
    """Something went wrong on the server. Its log has the details."""

    code = "server_error"


STATUSES = {MethodNotAllowed: 405, LengthRequired: 411, Unexpected: 500}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


@dataclass(frozen=True)
class Error:
    code: str
    detail: str


@dataclass(frozen=True)
class FullError(Error):
    queue: str
    group: str | None
    max_size: int
    stored: int  # How many of the request's first jobs were stored. The rest were not.


def explain(request: HttpRequest, raised: Exception) -> tuple[int, Error]:
    """Call it while the exception is being handled."""
    error = unavailable(raised) or _translated(request, raised)
    body = Error(error.code, str(error))
    if isinstance(error, QueueFull):
        limit = error.queue, error.group, error.max_size
        body = FullError(error.code, str(error), *limit, len(error.stored))
    return STATUSES.get(type(error)) or http_status(error), body


def _translated(request: HttpRequest, raised: Exception) -> QueueError:
    if isinstance(raised, QueueError):
        return raised
    if isinstance(raised, RequestDataTooBig):
        return LimitExceeded("The body is too large for a form. Send it as application/json.")
    if isinstance(raised, PermissionDenied):
        return Forbidden(str(raised))
    if isinstance(
        raised, SuspiciousOperation | BadRequest | MultiPartParserError | UnreadablePostError
    ):
        return InvalidInput(f"The request cannot be read. {raised}")
    # The host's error reporting still hears of it.
    got_request_exception.send(sender=None, request=request)
    logger.exception("Internal Server Error: %r", request.path, extra={"request": request})
    return Unexpected()
