"""Replacing a job's data, and refusing an edit that was made on stale data."""

from collections.abc import Mapping
from functools import partial
from hashlib import sha1
from itertools import chain
from typing import Any

from queuecore.errors import Conflict
from queuecore.model import jsontext
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_job_id, check_text
from queuecore.ops.inspect.reading import being_moved, no_such_job, on_job_or_stand_in, require_job
from queuecore.transport.scripts import LUA_BYTES, Change
from queuecore.transport.steps import Steps

EDIT = Change("edit")


def stale_job(job_id: str) -> Conflict:
    return Conflict(
        f"The data of job {job_id} has been changed since you read it, so nothing was saved. "
        "Open it again, and repeat your edit."
    )


def update_data(
    queue: QueueRef,
    job_id: str,
    data: Any,
    fields: Mapping[str, str] | None = None,
    version: str | None = None,
) -> Steps[Job]:
    """Replaces a job's data. A handler that is running keeps the data that it started with.

    `fields` are further fields of the job's hash, written in the same step. With the `version`
    of the job as it was read, this raises Conflict if the data has changed since.
    """
    job_id, text = check_job_id(job_id), jsontext.dump_text(data, "The data", queue.limits)
    edit = partial(_edit, queue, text, fields, version)
    return (yield from on_job_or_stand_in(queue, job_id, edit))


def _edit(
    queue: QueueRef, text: str, fields: Mapping[str, str] | None, version: str | None, job_id: str
) -> Steps[Job]:
    seen = {}
    if version is not None:
        job = yield from require_job(queue, job_id)
        if job.version != check_text(version, "version"):
            raise stale_job(job_id)
        seen = _as_seen(job)
    stage = None
    if jsontext.byte_size(text) > LUA_BYTES:
        stage, text = ("HSET", queue.key("ext:staged-edit"), "data", text), ""
    extra = chain.from_iterable((fields or {}).items())
    (word,) = yield from EDIT(queue, job_id, text, jsontext.dump_text(seen), *extra, first=stage)
    if word == "missing":
        raise no_such_job(queue.name, job_id)
    if word == "moving":
        raise being_moved(job_id)
    if word == "conflict":
        raise stale_job(job_id)
    return (yield from require_job(queue, job_id))


def _as_seen(job: Job) -> dict[str, Any]:
    """What the script compares. Other clients do not count their edits, hence the digest."""
    seen: dict[str, Any] = {
        "created": job.fields.get("timestamp", ""),
        "edits": job.fields.get("ext.edits", ""),
    }
    text = job.fields.get("data", "")
    if "\N{REPLACEMENT CHARACTER}" not in text:  # Else the stored bytes may not be UTF-8.
        stored = text.encode()
        seen["size"] = len(stored)
        if len(stored) <= LUA_BYTES:
            seen["digest"] = sha1(stored, usedforsecurity=False).hexdigest()
    return seen
