"""What to tell a caller when the SQL database fails."""

import logging
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse

from queuedeck.error_pages import error_page
from queuedeck.errors import DatabaseUnavailable, NotRecorded

logger = logging.getLogger("queuedeck.database")

# A driver's own message names hosts and users, and the caller may not even be signed in.
CAUSES = {
    r"\block|deadlock": "is locked by another process. Try again, or end what holds the lock.",
    "no such (table|column)": "lacks a table or column. Run its migrations.",
    "read-?only": "is read-only. Check its permissions, and that it is not a replica.",
    "is full|no space": "is out of disk space.",
    "too many (clients|connections)|connection slots": "has no connection left.",
    "authentication|access denied": "refuses the login. Check its user and password.",
    "connect|gone away|unable to open|closed": "cannot be reached. Check that it is up.",
}


def unavailable(raised: BaseException) -> DatabaseUnavailable | NotRecorded | None:
    """If the database is why this was raised. The driver's message goes to the log."""
    if isinstance(raised, NotRecorded):
        return raised
    if not isinstance(raised, OperationalError | InterfaceError):
        return None
    logger.error("The SQL database failed: %s", raised, extra={"action": "database_unavailable"})
    cause = cause_of(raised)
    return DatabaseUnavailable(cause) if cause else DatabaseUnavailable()


def cause_of(raised: BaseException) -> str:
    found = (cause for clue, cause in CAUSES.items() if re.search(clue, str(raised), re.I))
    return next((f"The SQL database {cause}" for cause in found), "")


def reporting_database_errors(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def reporting(request: HttpRequest, **names: Any) -> Any:
        try:
            return view(request, **names)
        except Exception as raised:
            if error := unavailable(raised):
                return database_page(error)
            raise

    return reporting


def database_page(error: DatabaseUnavailable | NotRecorded) -> HttpResponse:
    return error_page(503, "The database is unavailable", str(error))
