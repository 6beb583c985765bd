"""Drafts: jobs that are filled in as objects, and exist in Redis only once they are added."""

import os
import socket
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

from queuecore.errors import InvalidInput
from queuecore.model.integers import whole
from queuecore.model.keys import QueueRef
from queuecore.model.options import OPTION_NAMES
from queuecore.model.stored_options import check_options, unknown_option
from queuecore.model.times import Duration, to_ms
from queuecore.ops import Handle, ref
from queuecore.ops.produce.adding import add_bulk
from queuecore.ops.produce.plans import ImpliedPriority, at_item
from queuecore.transport.steps import Steps

_OPTION_NAMES = ("name", "retry_delay", "retry_max", *OPTION_NAMES)
_process_id = str(uuid.uuid4())


class Draft:
    """Any attribute that is not listed here becomes a field of the job's data."""

    __slots__ = (
        "__dict__",
        "band",
        "date_created",
        "date_retry",
        "id",
        "log",
        "name",
        "options",
        "priority",
        "progress",
        "queue",
        "queue_id",
        "retry_count",
        "retry_delay",
        "retry_max",
        "status",
        "timeout",
    )

    def __init__(self, queue: Any, options: Mapping[str, Any], identity: str) -> None:
        rest = dict(options)
        self.queue = queue
        self.queue_id = identity
        self.id: str = rest.pop("job_id", None) or str(uuid.uuid4())
        self.name: str = rest.pop("name", "job")
        self.status = "created"
        self.priority: str | int = rest.pop("priority", ImpliedPriority("normal"))
        self.band: str | None = rest.pop("band", None)
        self.timeout: Duration = rest.pop("timeout", 300)
        self.retry_delay: Duration = rest.pop("retry_delay", 600)
        self.retry_max: int = rest.pop("retry_max", 3)
        self.retry_count = 0
        self.progress = 0
        self.log: list[str] = []
        self.date_created = self.date_retry = datetime.now(UTC)
        self.options = rest

    def set_payload(self, payload: Any) -> Self:
        self.payload = payload
        return self

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def __repr__(self) -> str:
        return f"<Draft {self.id} {self.status}>"


def options_of(draft: Draft) -> dict[str, Any]:
    to_ms(draft.retry_delay, "retry_delay")
    opts = draft.options.get("opts") or {}
    if not isinstance(opts, Mapping):
        raise InvalidInput(f"opts must be an object, not {type(opts).__name__}.")
    return {
        "job_id": draft.id,
        "priority": draft.priority,
        "band": draft.band,
        "timeout": draft.timeout,
        "backoff": draft.retry_delay,
        "attempts": whole(draft.retry_max, "retry_max") + 1,
        **draft.options,
        "opts": {**opts, "queueId": draft.queue_id},
    }


def create_job(
    queue: Handle[Any, QueueRef], options: object, count: object, keywords: Mapping[str, Any]
) -> Draft | list[Draft]:
    if count is None and isinstance(options, int | float):
        options, count = None, options
    if options is not None and not isinstance(options, Mapping):
        raise InvalidInput("The options of a draft must be a dict.")
    if count is not None and (type(count) is not int or count < 1):
        raise InvalidInput("The count of drafts must be an integer above 0.")
    given = {**(options or {}), **keywords}
    for name in given:
        if isinstance(name, str) and name not in _OPTION_NAMES:
            raise unknown_option(name, _OPTION_NAMES)
    if given.get("job_id") and (count or 1) > 1:
        raise InvalidInput("Drafts cannot share one job_id. Set each one's id.")
    identity = f"{socket.gethostname()}:{ref(queue).base}{os.getpid()}:{_process_id}"
    drafts = [Draft(queue, given, identity) for _ in range(count or 1)]
    check_options(options_of(drafts[0]))
    return drafts[0] if count is None else drafts


def add_job(queue: QueueRef, drafts: Draft | Iterable[Draft]) -> Steps[list[Draft]]:
    """Stores one draft or many, and returns them updated. Adding a draft again changes nothing."""
    batch = list(drafts) if isinstance(drafts, Iterable) else [drafts]
    items = []
    for index, draft in enumerate(batch):
        try:
            if not isinstance(draft, Draft):
                raise InvalidInput("add_job takes the drafts that create_job makes.")
            items.append({"name": draft.name, "data": vars(draft), **options_of(draft)})
        except InvalidInput as error:
            raise at_item(error, index) from None
    for draft, job in zip(batch, (yield from add_bulk(queue, items)), strict=True):
        draft.id = job.id
        if job.state and job.created_at:
            draft.status = "waiting" if job.state == "prioritized" else job.state
            draft.date_created = job.created_at
            draft.date_retry = job.run_at or job.created_at
    return batch
