"""Reconciling a queue's schedulers with the schedules that live workers declare in code.

A release is one set of declarations. Of two releases, the newer is the one that Redis saw later.
Those that differ only in starts and ends are one family, and as old as its first: an old release
that declares `start=now()` must not become the newest by restarting.

Each declared scheduler records, in `ext.declared`, the release that holds it and what was stored:

    module, project   where it is declared
    release, on       the holder, and since when
    version           the declaration that was stored, and `saved`, the `ext.savedOn` of that save
    newest            when the newest family that has held it was first seen
    missed            since when it is known that no live worker declares it
"""

import json
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.model.times import check_zone
from queuecore.ops.inspect.status import for_each_queue
from queuecore.ops.schedulers.records import Scheduler, all_job_schedulers, read_schedulers
from queuecore.ops.schedulers.saving import Definition, saving
from queuecore.ops.schedulers.writes import Write, change_scheduler, removal
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Request, Steps

logger = logging.getLogger("queuecore.schedules")

BEAT = Script("declarer_beat")
SURVEY = Script("declarers")
# The job option by which version 0.1.0 marked a declared schedule. It names the module.
OLD_MARK = "declaredIn"


def digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Declaration:
    module: str
    definition: Definition
    # As it was given. Whether text such as "EST" may stand depends on what is stored already.
    tz: object = field(default="UTC", compare=False)

    @cached_property
    def version(self) -> str:
        given = self.definition
        return digest([given.fields(0), given.schedule.offset, given.immediately])

    @property
    def undated(self) -> "Declaration":
        schedule = replace(self.definition.schedule, start=None, end=None)
        return replace(self, definition=replace(self.definition, schedule=schedule))


def release_id(project: str, declared: Mapping[tuple[str, str], Declaration]) -> str:
    family = sorted((*key, one.module, one.undated.version) for key, one in declared.items())
    variant = sorted((*key, one.version) for key, one in declared.items())
    return f"{digest([project, family])}.{digest(variant)}"


@dataclass(frozen=True)
class Release:
    id: str
    # Workers with the same `project` load the same modules, as of their own release.
    project: str
    # Whether this process would know it if that module declared something.
    knows: Callable[[str], bool]
    # For how long no live worker must have declared a schedule before it is removed.
    removal_ms: int


@dataclass(frozen=True)
class Survey:
    now: int
    # For each live release, when its family and when it was first seen. The greater is newer.
    live: dict[str, tuple[int, int]]
    declared_ids: list[str]


def announce(
    keyspace: Keyspace, queues: Iterable[str], worker: str, release: str, alive_ms: int
) -> Steps[set[str]]:
    """Returns the queues on which this worker did not count as alive until now."""
    replies = yield from for_each_queue(keyspace, queues, BEAT, worker, release, alive_ms)
    return {queue.name for queue, reply in replies.items() if reply == "new"}


def withdraw(keyspace: Keyspace, queues: Collection[str], worker: str) -> Steps[None]:
    refs = [keyspace.ref(name) for name in queues]
    commands = [("HDEL", queue.key("ext:declarers"), f"worker {worker}") for queue in refs]
    if commands:
        yield Request(commands, [queue.base for queue in refs], keep_errors=True)


def survey(
    keyspace: Keyspace, queues: Iterable[str], release: str, interval_ms: int | None
) -> Steps[dict[str, Survey]]:
    """Leaves out queues with nothing declared, and those that this release surveyed just now.

    With no interval it is a start, which also finds queues that have any scheduler at all.
    """
    interval = "" if interval_ms is None else interval_ms
    replies = yield from for_each_queue(keyspace, queues, SURVEY, release, interval)
    return {
        queue.name: Survey(now, {name: (family, own) for name, family, own in live}, ids)
        for queue, (now, live, ids) in replies.items()
    }


def reconcile(
    queue: QueueRef,
    declared: Mapping[str, Declaration],
    release: Release,
    found: Survey,
    adopt: bool = False,
) -> Steps[dict[str, InvalidInput]]:
    """Returns why Redis refused any declaration. `adopt` also looks for those of version 0.1.0."""
    ids = {*declared, *found.declared_ids}
    if adopt:
        ids |= {one.id for one in (yield from all_job_schedulers(queue)) if _old_module(one)}
    ordered, refused = sorted(ids), {}
    now, schedulers = yield from read_schedulers(queue, ordered)
    for scheduler_id, scheduler in zip(ordered, schedulers, strict=True):
        declaration = declared.get(scheduler_id)
        decide = partial(_decide, declaration, release, found)
        try:
            if decide(scheduler, now) is None:
                continue
            write = yield from change_scheduler(queue, scheduler_id, decide)
        except InvalidInput as error:
            refused[scheduler_id] = error
        else:
            if write and scheduler and write.order.get("remove"):
                logger.warning(
                    "Removed the schedule %r of queue %r: %s no longer declares it.",
                    *(scheduler_id, queue.name, scheduler.declaration.get("module")),
                    extra={"action": "schedule_removed", "queue": queue.name},
                )
    return refused


def _old_module(scheduler: Scheduler) -> str | None:
    module = scheduler.opts.get(OLD_MARK)
    return module if isinstance(module, str) else None


def _decide(
    declaration: Declaration | None,
    release: Release,
    found: Survey,
    current: Scheduler | None,
    now: int,
) -> Write | None:
    record = current.declaration if current else {}
    holder = record.get("release")
    if holder not in found.live and record.get("on", 0) > found.now:
        return None  # A release that has started since the survey.
    if declaration is None:
        return None if current and holder in found.live else _let_go(release, current, now)
    rank = found.live.get(release.id, (0, 0))
    if holder != release.id and holder in found.live and found.live[holder] >= rank:
        return None
    return _hold(declaration, release, rank[0], current, now)


def _hold(
    declaration: Declaration, release: Release, first_seen: int, current: Scheduler | None, now: int
) -> Write | None:
    old = current.declaration if current else {}
    is_stored = current and old.get("version") == declaration.version and not _old_module(current)
    if is_stored and old["release"] == release.id and "missed" not in old:
        return None
    write = Write({})
    if not is_stored:
        check_zone(declaration.tz, current.tz if current else None)
        given = declaration.definition
        # Neither a rollback nor the adoption of a running schedule is a first run.
        is_news = current is None or (
            first_seen > old.get("newest", now) and old["version"] != declaration.version
        )
        given = replace(given, immediately=given.immediately and is_news)
        goes_on = current and given.schedule.has_slots_of(current.schedule)
        write = saving(given, current, now, current.next_count if current and goes_on else 1)
    record = {
        "module": declaration.module,
        "project": release.project,
        "release": release.id,
        "on": now,
        "version": declaration.version,
        "saved": old["saved"] if is_stored else now,
        "newest": max(first_seen, old.get("newest", 0)),
    }
    return _recorded(write, record)


def _let_go(release: Release, current: Scheduler | None, now: int) -> Write | None:
    if current is None:
        return removal()  # BullMQ has removed it, which leaves its id listed as declared.
    record = current.declaration or {"module": _old_module(current)}
    # Otherwise it may be another project's, whose workers are only down.
    can_tell = record.get("project") == release.project or (
        record["module"] and release.knows(record["module"])
    )
    if not can_tell:
        return None
    # Counted from now, not from its last declaration: after an outage, any release may start first.
    if "missed" not in record:
        return _recorded(Write({}), {**record, "missed": now})
    return removal() if now - record["missed"] >= release.removal_ms else None


def _recorded(write: Write, record: Mapping[str, Any]) -> Write:
    write.order["declared"] = True
    write.fields["ext.declared"] = jsontext.dump_text(record)
    return write
