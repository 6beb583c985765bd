"""Who is asking, and what they may see and do. Closed by default."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.http import HttpRequest

from queuecore.errors import QueueError, QueueNotFound
from queuecore.ops.inspect.reading import no_such_job
from queuedeck.auth.grants import Grants, load_grants
from queuedeck.auth.patterns import compile_patterns
from queuedeck.conf import get_config
from queuedeck.errors import Forbidden, NotAuthenticated, ReadOnly
from queuedeck.models import Token
from queuedeck.permissions import Permission

if TYPE_CHECKING:
    from queuecore import Job

__all__ = ["Caller", "Permission", "no_such_queue"]


def no_such_queue(queue: str) -> QueueNotFound:
    """The same answer for a hidden queue as for a missing one."""
    return QueueNotFound(f"There is no queue {queue!r}.")


class Caller:
    """A user at one interface: "dashboard", "api", "command", "admin", "metrics" or "cli".

    It remembers the user's rights, so make one for each request.
    """

    def __init__(self, user: Any, interface: str, token: Token | None = None) -> None:
        self.user = user
        self.interface = interface
        self.token = token
        self.is_system = False
        self.os_user = ""  # On the command line, the login of whoever typed the command.
        self._seen: dict[str, bool] = {}

    @classmethod
    def system(cls, interface: str = "cli", os_user: str = "") -> Caller:
        """The command line or a background duty: it holds the settings, and so every right."""
        caller = cls(None, interface)
        caller.is_system, caller.os_user = True, os_user
        return caller

    @classmethod
    def of(cls, request: HttpRequest, interface: str) -> Caller:
        """The caller behind a session, made once for the request."""
        if "queuedeck_caller" not in vars(request):
            vars(request)["queuedeck_caller"] = cls(getattr(request, "user", None), interface)
        caller: Caller = vars(request)["queuedeck_caller"]
        return caller

    @property
    def is_authenticated(self) -> bool:
        return self.is_system or bool(self.user and self.user.is_authenticated)

    @property
    def name(self) -> str:
        if self.is_system:
            return "system"
        return str(self.user.get_username()) if self.is_authenticated else "anonymous"

    @cached_property
    def grants(self) -> Grants:
        if self.is_system:
            return Grants(frozenset(Permission), ())
        if not self.is_authenticated or not self.user.is_active:
            return Grants(frozenset(), ())
        return load_grants(self.user)

    @property
    def is_hooked(self) -> bool:
        """Whether the host's hook has a say, so that single jobs may be hidden or protected."""
        return not self.is_system and get_config().authorize is not None

    @property
    def is_limited(self) -> bool:
        """Whether some queues may be hidden from this caller."""
        return bool(self.grants.patterns) or self.is_hooked

    def sees(self, queue: str, job: Job | None = None) -> bool:
        if queue not in self._seen:
            self._seen[queue] = (
                Permission.VIEW in self.grants.permissions
                and self._in_scope(queue)
                and self._hook_allows(Permission.VIEW, queue, None)
            )
        return self._seen[queue] and (job is None or self._hook_allows(Permission.VIEW, queue, job))

    def holds(self, permission: Permission) -> bool:
        """Whether the caller has the right in general, even if read-only mode suspends it."""
        return permission in self.grants.permissions and self._hook_allows(permission, None, None)

    def may(self, permission: str, queue: str | None = None, job: Job | None = None) -> bool:
        return self.refusal(Permission(permission), queue, job) is None

    def require(self, permission: str, queue: str | None = None, job: Job | None = None) -> None:
        """Raises NotAuthenticated, Forbidden, ReadOnly, or NotFound for what is hidden."""
        if error := self.refusal(Permission(permission), queue, job):
            raise error

    def refusal(
        self, permission: Permission, queue: str | None = None, job: Job | None = None
    ) -> QueueError | None:
        if not self.is_authenticated:
            return NotAuthenticated()
        # Every other permission builds on this one: an action's answer shows what it changed.
        if Permission.VIEW not in self.grants.permissions:
            return Forbidden(f"You may not {Permission.VIEW.description}.")
        if queue is not None and not self.sees(queue):
            return no_such_queue(queue)
        if queue is not None and job is not None and not self.sees(queue, job):
            return no_such_job(queue, job.id)
        if permission not in self.grants.permissions:
            return Forbidden(f"You may not {permission.description}.")
        if permission.writes and get_config().read_only:
            return ReadOnly()
        asked_already = permission is Permission.VIEW and queue is not None
        if not asked_already and not self._hook_allows(permission, queue, job):
            return Forbidden(f"This site's rules do not let you {permission.description} here.")
        return None

    def _in_scope(self, queue: str) -> bool:
        return self._scope is None or self._scope.fullmatch(queue) is not None

    @cached_property
    def _scope(self) -> re.Pattern[str] | None:
        if not self.grants.patterns:
            return None
        return compile_patterns(self.grants.patterns)

    def _hook_allows(self, permission: Permission, queue: str | None, job: Job | None) -> bool:
        hook = get_config().authorize
        return self.is_system or hook is None or bool(hook(self.user, permission.value, queue, job))
