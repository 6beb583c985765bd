"""How long finished jobs are kept: a queue's policy, and single jobs' time to live."""

from queuecore.model import jsontext
from queuecore.model.integers import MAX_SAFE, whole
from queuecore.model.keys import QueueRef
from queuecore.model.queue_settings import RETENTION_FIELDS, Retention, parse_retention
from queuecore.model.states import FINISHED, check_state
from queuecore.model.times import Duration, to_ms
from queuecore.ops.manage.cleaning import cutoff_for, sweep
from queuecore.ops.manage.limits import configure
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Steps, command

TRIM = Change("trim")
EXPIRE = Change("expire")
SLICE_JOBS = 500


def set_retention(
    queue: QueueRef,
    state: str,
    age: Duration | None = None,
    count: int | None = None,
    version: str | None = None,
) -> Steps[None]:
    """Keeps at most `count` jobs of a finished state, none older than `age`. Neither: keeps all."""
    field = RETENTION_FIELDS[check_state(state, FINISHED)]
    rule = {
        "age": None if age is None else to_ms(age, "age"),
        "count": None if count is None else whole(count, "count"),
    }
    setting = f"retention of {state} jobs"
    if age is None and count is None:
        yield from configure(queue, "HDEL", field, setting=setting, version=version)
    else:
        yield from configure(
            queue, "HSET", field, jsontext.dump_text(rule), setting=setting, version=version
        )


def get_retention(queue: QueueRef) -> Steps[dict[str, Retention]]:
    stored = yield from command(queue, "HMGET", queue.meta, *RETENTION_FIELDS.values())
    return parse_retention(dict(zip(RETENTION_FIELDS.values(), stored, strict=True)))


def apply_retention(queue: QueueRef) -> Steps[int]:
    """Deletes what is past its retention, in slices, and counts it. Workers call this."""
    # Only a full slice calls for another: on a busy queue, no slice would ever come back empty.
    deleted, due = 0, SLICE_JOBS
    while due == SLICE_JOBS:
        due, expired = yield from EXPIRE(queue, SLICE_JOBS)
        deleted += expired
    for state, policy in (yield from get_retention(queue)).items():
        if policy.age is not None:
            cutoff = yield from cutoff_for(queue, policy.age)
            deleted += yield from sweep(queue, state, "policy", MAX_SAFE, None, **cutoff)
        gone = SLICE_JOBS
        while gone == SLICE_JOBS and policy.count is not None:
            (gone,) = yield from TRIM(queue, state, policy.count, SLICE_JOBS)
            deleted += gone
    return deleted
