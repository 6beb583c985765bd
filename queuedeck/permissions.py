"""The kinds of action, one Django permission each, and the roles made of them."""

from enum import StrEnum


class Permission(StrEnum):
    VIEW = "view"
    RETRY = "retry"
    CANCEL = "cancel"
    RESCHEDULE = "reschedule"
    PROMOTE = "promote"
    SIGNAL = "signal"
    PAUSE = "pause"
    CLEAN = "clean"
    ADD = "add"
    EDIT = "edit"
    PRIORITIZE = "prioritize"
    MOVE = "move"
    DELETE = "delete"
    DRAIN = "drain"
    LIMITS = "limits"
    SCHEDULERS = "schedulers"
    WORKERS = "workers"
    OBLITERATE = "obliterate"
    REVEAL = "reveal"
    TOKENS = "tokens"
    ALERTS = "alerts"
    TEAM = "team"

    @property
    def description(self) -> str:
        return DESCRIPTIONS[self]

    @property
    def writes(self) -> bool:
        return self not in (Permission.VIEW, Permission.REVEAL)


DESCRIPTIONS = {
    Permission.VIEW: "view queues, jobs and the audit log",
    Permission.RETRY: "retry jobs and recover expired leases",
    Permission.CANCEL: "cancel jobs",
    Permission.RESCHEDULE: "reschedule jobs",
    Permission.PROMOTE: "promote delayed jobs",
    Permission.SIGNAL: "send signals to jobs",
    Permission.PAUSE: "pause and resume queues",
    Permission.CLEAN: "clean finished jobs",
    Permission.ADD: "add jobs",
    Permission.EDIT: "edit jobs",
    Permission.PRIORITIZE: "change the priority of jobs",
    Permission.MOVE: "move jobs to other queues",
    Permission.DELETE: "delete jobs",
    Permission.DRAIN: "drain queues and clean unfinished jobs",
    Permission.LIMITS: "change the limits and settings of queues",
    Permission.SCHEDULERS: "manage schedulers",
    Permission.WORKERS: "control workers",
    Permission.OBLITERATE: "obliterate queues",
    Permission.REVEAL: "reveal masked values",
    Permission.TOKENS: "list and revoke other users' tokens",
    Permission.ALERTS: "manage alert rules and silence alerts",
    Permission.TEAM: "manage the team",
}

ROLES: dict[str, tuple[Permission, ...]] = {
    "viewer": (Permission.VIEW,),
    "operator": (
        Permission.VIEW,
        Permission.RETRY,
        Permission.CANCEL,
        Permission.RESCHEDULE,
        Permission.PROMOTE,
        Permission.SIGNAL,
        Permission.PAUSE,
        Permission.CLEAN,
        Permission.ALERTS,
    ),
    "admin": tuple(Permission),
}
