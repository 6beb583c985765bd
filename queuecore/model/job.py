"""A job as it was read from Redis. Fields are decoded only when they are used."""

from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from queuecore.errors import InvalidInput, UnreadableJob
from queuecore.model import error_classes, jsontext, workflow
from queuecore.model.integers import stored_number
from queuecore.model.names import stored_group
from queuecore.model.run_options import run_options
from queuecore.model.states import State
from queuecore.model.times import duration_of, from_ms, stored_time
from queuecore.model.workflow import Step, WaitingFor

# Keys of a job's options. The second is where bullmq-otel keeps its context, as JSON text.
HEADERS, TRACE_CONTEXT = "headers", "tm"

_UNREAD: Any = object()
_NONE_OMITTED: dict[str, int] = {}


class JobRef(NamedTuple):
    """Names a job of any queue, by the queue's name and the id."""

    queue: str
    id: str


class Job:
    """A job as it was when it was read. It has an `id`, a `queue` (the name) and a `state`."""

    __slots__ = ("_data", "_extra", "fields", "id", "queue", "state", "token")

    def __init__(
        self,
        queue: str,
        id: str,
        fields: dict[str, str],
        state: State | Literal["unknown"] | None = None,
    ) -> None:
        self.queue = queue
        self.id = id
        self.fields = fields
        self.state = state
        self.token = ""
        self._data = _UNREAD
        self._extra: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<Job {self.id!r} {self.name!r} in {self.queue!r}: {self.state}>"

    def observe(self, **facts: Any) -> None:
        """Adds what the hash does not hold: `due`, `lease_end`, `held`, `omitted` or `problem`."""
        self._extra = {**(self._extra or {}), **facts}

    def _observed(self, fact: str) -> Any:
        return self._extra.get(fact) if self._extra else None

    def _count(self, field: str) -> int:
        value = self.fields.get(field)
        return 0 if value is None else stored_number(value) or 0

    def _json(self, field: str, what: str, default: str) -> Any:
        if self._extra and field in self.omitted:
            raise UnreadableJob(f"{what} of job {self.id} is large and was not read. Use get_job.")
        try:
            return jsontext.load(self.fields.get(field) or default, f"{what} of job {self.id}")
        except InvalidInput as error:
            raise UnreadableJob(str(error)) from None

    @property
    def name(self) -> str:
        return self.fields.get("name", "")

    @property
    def data(self) -> Any:
        if self._data is _UNREAD:
            self._data = self._json("data", "The data", "{}")
        return self._data

    @data.setter
    def data(self, value: Any) -> None:
        """Changes this object only. Queue.update_data changes Redis."""
        self._data = value

    @property
    def data_text(self) -> str:
        return self.fields.get("data", "" if "data" in self.omitted else "{}")

    @property
    def version(self) -> str:
        """Changes when the data does. Give it to `update_data`, which then refuses a stale edit."""
        if "data" in self.omitted:
            raise UnreadableJob(f"The data of job {self.id} was not read. Use get_job.")
        text = "\n".join(self.fields.get(name, "") for name in ("timestamp", "ext.edits", "data"))
        return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]

    @property
    def opts(self) -> dict[str, Any]:
        """The options in their stored spelling, with durations in ms."""
        return jsontext.load_object(self.fields.get("opts"))

    @property
    def headers(self) -> dict[str, Any]:
        """What its producer and its producer's middleware sent beside the data."""
        headers = self.opts.get(HEADERS)
        return headers if isinstance(headers, dict) else {}

    @property
    def trace_context(self) -> dict[str, str]:
        """The propagation fields of the trace that added it, such as `traceparent`."""
        text = self.opts.get(TRACE_CONTEXT)
        carrier = jsontext.load_object(text) if isinstance(text, str) else {}
        return {name: value for name, value in carrier.items() if isinstance(value, str)}

    @property
    def result(self) -> Any:
        return self._json("returnvalue", "The result", "null")

    @property
    def result_text(self) -> str | None:
        return self.fields.get("returnvalue")

    @property
    def progress(self) -> Any:
        return self._json("progress", "The progress", "0")

    @property
    def progress_text(self) -> str | None:
        return self.fields.get("progress")

    @property
    def error(self) -> str | None:
        """The latest failure's reason. It remains after a later success."""
        return self.fields.get("failedReason")

    @property
    def traces(self) -> list[str]:
        """One for each failed attempt, oldest first."""
        try:
            traces = self._json("stacktrace", "The traces", "[]")
        except UnreadableJob:
            return []
        return [t for t in traces if isinstance(t, str)] if isinstance(traces, list) else []

    @property
    def error_class(self) -> str | None:
        """The latest failure's exception, such as "builtins.ValueError", if our worker ran it."""
        last = self.traces[-1:] or [self.error or ""]
        return error_classes.find(self.fields, last[0])

    @property
    def created_at(self) -> datetime | None:
        return stored_time(self.fields.get("timestamp"))

    @property
    def started_at(self) -> datetime | None:
        return stored_time(self.fields.get("processedOn"))

    @property
    def finished_at(self) -> datetime | None:
        return stored_time(self.fields.get("finishedOn"))

    @property
    def run_at(self) -> datetime | None:
        """When a delayed job is due; for others, when they last became due, if that is known."""
        due = self._observed("due")
        return stored_time(self.fields.get("ext.readyOn")) if due is None else from_ms(due)

    @property
    def lease_expires_at(self) -> datetime | None:
        end = self._observed("lease_end")
        return None if end is None else from_ms(end)

    @property
    def priority(self) -> int:
        return self._count("priority")

    @property
    def attempts(self) -> int:
        """Tries allowed in all. 0 means that the job does not say."""
        return stored_number(self.opts.get("attempts")) or 0

    @property
    def attempts_made(self) -> int:
        return self._count("atm")

    @property
    def attempts_started(self) -> int:
        return self._count("ats")

    @property
    def stalls(self) -> int:
        return self._count("stc")

    @property
    def timeout(self) -> timedelta | None:
        ms = run_options(self.fields.get("opts")).timeout_ms
        return duration_of(ms) if ms else None

    @property
    def worker(self) -> str | None:
        return self.fields.get("pb")

    @property
    def note(self) -> str | None:
        """Why a worker put the job off without spending an attempt."""
        return self.fields.get("ext.note")

    @property
    def noted_at(self) -> datetime | None:
        """Since when it has been put off for that reason."""
        return stored_time(self.fields.get("ext.notedOn"))

    @property
    def group(self) -> str | None:
        return stored_group(self.opts)

    @property
    def held_reason(self) -> str | None:
        """Why this ready job may not start, if that is its group or its paused name."""
        return self._observed("held")  # type: ignore[no-any-return]

    @property
    def scheduler_id(self) -> str | None:
        return self.fields.get("rjk")

    @property
    def deduplication_id(self) -> str | None:
        return self.fields.get("deid")

    @property
    def deferred_failure(self) -> str | None:
        return self.fields.get("defa")

    @property
    def parent(self) -> JobRef | None:
        parent = jsontext.load_object(self.fields.get("parent"))
        if "queueKey" not in parent or "id" not in parent:
            return None
        return JobRef(str(parent["queueKey"]).rpartition(":")[2], str(parent["id"]))

    @property
    def steps(self) -> list[Step]:
        """The steps and waits that its handler has stored, in the order in which they began."""
        return workflow.read_steps(self._with_steps())

    @property
    def unfinished_steps(self) -> list[Step]:
        """The steps that have been running for a second, or that its last attempt ended in."""
        return workflow.read_running(self._with_steps(), self.state == "active")

    def _with_steps(self) -> dict[str, str]:
        if workflow.OMITTED in self.omitted:
            raise UnreadableJob(f"The steps of job {self.id} were not read. Use get_job.")
        return self.fields

    @property
    def waiting_for(self) -> WaitingFor | None:
        """What it waits for, if it is suspended in the middle of its handler."""
        mark = self.fields.get(workflow.WAITING_FOR)
        if not mark or self.state not in ("delayed", "waiting-children"):
            return None
        wait = workflow.read_wait(mark, self.fields.get("ats"))
        if wait and wait.kind == "time" and self._observed("due"):
            return replace(wait, until=self.run_at)  # Someone may have rescheduled it.
        return wait

    @property
    def omitted(self) -> dict[str, int]:
        """The sizes of the fields that a listing left out."""
        return self._observed("omitted") or _NONE_OMITTED

    @property
    def problem(self) -> str | None:
        """Why this entry is not a proper job."""
        return self._observed("problem")  # type: ignore[no-any-return]
