"""Puts a name to the changes of access that are made in an admin site, by any ModelAdmin."""

from collections.abc import Callable
from functools import wraps
from itertools import islice
from typing import Any

from django.contrib import messages
from django.contrib.admin import AdminSite
from django.http import HttpRequest

from queuedeck.admin.rows import caller_of
from queuedeck.services.access_log.recording import acting_as

MAX_WARNINGS = 5


def attribute_changes(site: AdminSite) -> None:
    """Every page of a site goes through its `admin_view`, so a project needs no middleware."""
    if "admin_view" in vars(site):
        return
    protect = site.admin_view

    def admin_view(view: Callable[..., Any], *args: Any, **options: Any) -> Any:
        @wraps(view)
        def attributed(request: HttpRequest, *route: Any, **named: Any) -> Any:
            with acting_as(caller_of(request)) as actor:
                response = view(request, *route, **named)
            for warning in islice(actor.warnings.values(), MAX_WARNINGS):
                messages.warning(request, warning)
            if (more := len(actor.warnings) - MAX_WARNINGS) > 0:
                messages.warning(request, f"The audit log names {more:,} more such users.")
            return response

        return protect(attributed, *args, **options)

    site.admin_view = admin_view  # type: ignore[method-assign]
