"""The columns of each list, by the name of its REST operation.

A list that is not declared here shows its first plain fields.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from queuedeck.management.terminal.output import Figure, heading_of
from queuedeck.templatetags.queuedeck_pages import fine_span, percent, rate, size

Row = Mapping[str, Any]
# A field's name, or a heading with the function that gives the cell. The last column may be cut.
Column = str | tuple[str, Callable[[Row], Any]]
MAX_UNDECLARED_COLUMNS = 8

ID: Column = "id", lambda row: str(row["id"])  # With no separators, so that it can be copied.


def _count(heading: str, *states: str) -> Column:
    return heading, lambda queue: sum(queue["counts"][state] for state in states or [heading])


def _held_back(queue: Row) -> str:
    return queue["problem"] or " ".join(blocker["message"] for blocker in queue["blockers"])


def _written(name: str, write: Callable[[Any], str], heading: str = "") -> Column:
    """A figure as the pages write it."""

    def figure(row: Row) -> Figure | None:
        return None if row[name] is None else Figure(write(row[name]))

    return heading or heading_of(name), figure


def _growth(number: int) -> str:
    return f"{'-' if number < 0 else '+'}{size(abs(number))}"


def _memory_by_state(queue: Row) -> list[str]:
    sampled = (state for state in queue["states"] if state["bytes"])
    return [
        f"{state['state']} {size(state['bytes'])}{' (piling up)' * state['piling_up']}"
        for state in sampled
    ]


def _time(job: Row) -> Any:
    running = {"delayed": job["run_at"], "active": job["started_at"]}.get(job["state"])
    return running or job["finished_at"] or job["created_at"]


def _details(job: Row) -> Any:
    error = job["state"] != "completed" and job["error"]
    return job["problem"] or error or job["note"] or job["held_reason"] or job["preview"]


TABLES: dict[str, Sequence[Column]] = {
    "list_queues": (
        ("queue", lambda queue: queue["name"]),
        _count("ready", "waiting", "prioritized"),
        *map(_count, ("active", "delayed", "failed", "completed")),
        ("oldest", lambda queue: queue["oldest_ready_age_ms"]),
        "workers",
        ("held back", _held_back),
    ),
    "list_jobs": (
        *("queue", ID, "name", "state"),
        ("attempts", lambda job: job["attempts_made"]),
        ("time", _time),
        ("details", _details),
    ),
    "list_groups": (
        *(("group", lambda group: group["name"]), "backlog", "running", "deferred"),
        ("oldest", lambda group: group["oldest_ready_age_ms"]),
        ("held back", lambda group: group["reason"]),
    ),
    "list_failures": ("count", "queue", "q", "last_seen", "type", "message"),
    "list_schedulers": (
        *("queue", ID, "health"),
        ("last run", lambda scheduler: (scheduler["last_run"] or {}).get("at")),
        ("outcome", lambda scheduler: (scheduler["last_run"] or {}).get("outcome")),
        *("next_run_at", "description"),
    ),
    "list_job_types": (
        *("queue", _written("rate", rate, "per minute"), _written("failure_rate", percent)),
        *("completed", "failed", "retried"),
        *(_written(name, fine_span) for name in ("wait_p50", "wait_p95", "run_p50", "run_p95")),
        "name",
    ),
    "get_memory": (
        *("queue", _written("bytes", size, "memory"), "sampled_at"),
        ("by state", _memory_by_state),
    ),
    "forecasts": (
        ("connection", lambda redis: redis["connection"] or "default"),
        *(_written("used_bytes", size, "used"), _written("max_bytes", size, "limit")),
        *(_written("bytes_per_hour", _growth, "per hour"), "full_in_ms"),
    ),
    "list_workers": (ID, "name", "kind", "state", "running", "concurrency", "queues"),
    "list_leases": ("queue", "job_id", "name", "worker", "running_for_ms", "expired"),
    "list_outbox": ("queue", ID, "job_count", "created_at", "error"),
    "list_operations": (ID, "action", "queue", "status", "changed", "total", "actor", "q"),
    "list_audit": ("at", "actor", "interface", "action", "queue", "target", "outcome", "detail"),
    "list_connections": ("alias", "address", "prefix", "up", "error", "warnings"),
    "list_alerts": (
        ID,
        "status",
        "rule",
        "queue",
        "since",
        "silenced_until",
        ("summary", lambda alert: alert["detail"] or alert["summary"]),
    ),
    "list_alert_rules": (ID, "name", "queue", "enabled", "silenced_until", "description"),
    "list_members": ("name", "role", "superuser", "status", "last_login", "queues"),
    "list_invitations": (ID, "name", "role", "invited_by", "expires_at", "queues"),
    "list_tokens": (ID, "user", "status", "expires_at", "last_used_at", "name"),
    "list_events": (ID, "at", "event", "job_id", "error"),
}


# What an answer has beside its rows: a title, the name of its table, and how to get its rows.
FURTHER_TABLES: dict[str, tuple[str, str, Callable[[Row], Sequence[Row]]]] = {
    "list_failures": (
        "To be tried again",
        "list_failures",
        lambda body: body["retrying"]["groups"],
    ),
    "get_memory": ("Each Redis", "forecasts", lambda body: body["connections"]),
}


def tabulate(name: str, rows: Sequence[Row]) -> tuple[list[str], list[list[Any]]]:
    """The headings and the cells."""
    columns = TABLES.get(name) or _plain_columns(rows[0])
    headings = [heading_of(column) if isinstance(column, str) else column[0] for column in columns]
    return headings, [
        [row[column] if isinstance(column, str) else column[1](row) for column in columns]
        for row in rows
    ]


def _plain_columns(row: Row) -> list[Column]:
    plain = str | int | float | datetime | timedelta | None
    names = [name for name in row if isinstance(row[name], plain) and not name.endswith("url")]
    return [ID if name == "id" else name for name in names[:MAX_UNDECLARED_COLUMNS]]
