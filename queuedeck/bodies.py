"""Who may send how much. This is decided from the headers, before a body is read."""

from django.http import HttpRequest

from queuecore.errors import LimitExceeded
from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import MIB, get_config
from queuedeck.services.actions import all_actions, perform

URL_ENCODED = "application/x-www-form-urlencoded"
FORMS = (URL_ENCODED, "multipart/form-data")
SMALL_BODY = 64 * 1024  # Reading this much costs nothing, so the usual checks may come after it.
MAX_WITHOUT_DATA = 2 * MIB  # Ample for ticked rows. Only job data makes a body larger.
MAX_URL_ENCODED = 4 * MIB  # Decoding its escapes takes twenty times the size.
WITH_DATA = (Permission.ADD, Permission.EDIT, Permission.SCHEDULERS)


def stated_length(request: HttpRequest) -> int:
    stated = str(request.META.get("CONTENT_LENGTH") or "")
    return int(stated[:20]) if stated.isdecimal() else 0


def too_large() -> LimitExceeded:
    limit = get_config().max_request_bytes
    return LimitExceeded(f"A request takes at most {limit:,} bytes (MAX_REQUEST_BYTES).")


def check_sender(
    request: HttpRequest,
    caller: Caller,
    permission: Permission = Permission.VIEW,
    queue: str | None = None,
    action: str = "",
    target: str = "",
) -> None:
    """Refuses a large body from whoever could not use it. `action` is audited as denied."""
    size = stated_length(request)
    if size <= SMALL_BODY:
        return
    if not caller.may(permission, queue):
        declared = all_actions().get(action)
        if declared and declared.permission is permission and not declared.authorize:
            perform(caller, action, queue, target)
        caller.require(permission, queue)
    # What such a request needs is known only from its body, as with a command.
    is_open = permission is Permission.VIEW and size > MAX_WITHOUT_DATA
    if is_open and not any(caller.may(kind, queue) for kind in WITH_DATA):
        caller.require(Permission.ADD, queue)


def check_form_size(request: HttpRequest) -> None:
    size = stated_length(request)
    if size > get_config().max_request_bytes + SMALL_BODY:  # A file, and the fields beside it.
        raise too_large()
    if size > MAX_URL_ENCODED and request.content_type == URL_ENCODED:
        raise LimitExceeded(f"A form over {MAX_URL_ENCODED:,} bytes must be multipart/form-data.")
