"""What an import will do: which jobs go where, in which order, and tied into which flows."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Any

from queuecore import RawJson, ops
from queuecore.errors import InvalidInput
from queuecore.model.jsonparts import count_values
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.produce.adding import check_jobs
from queuecore.ops.produce.importing import ImportedJob
from queuedeck import exactjson, wording
from queuedeck.auth.access import Permission
from queuedeck.connections import get_queue, split_name
from queuedeck.services.catalogue import Call
from queuedeck.services.fields import CharField, check_request_jobs
from queuedeck.services.job_options import FLOW_DEPTH, JobSerializer, for_queue
from queuedeck.services.masking import MASK, has_masks
from queuedeck.services.serializers import validate
from queuedeck.services.transfer.copies import FAILURE_OPTIONS, Origin, as_new
from queuedeck.services.transfer.csv_rows import Row
from queuedeck.services.transfer.errors import BadImport
from queuedeck.services.transfer.reading import COLUMNS, read_job, split_file

MAX_PROBLEMS = 100
_QUEUE = CharField(label="queue")
_ACROSS_QUEUES = (
    "This job of {!r} has its parent in {!r}, and in one queue they would meet the wrong workers. "
    "To rebuild the flow, keep the queues (keep_queues)."
)


@dataclass(slots=True, eq=False)
class Line:
    number: int
    queue: str  # Where it goes, with its alias.
    item: dict[str, Any]
    origin: Origin | None
    has_band: bool = True
    parent: "Line | None" = None

    @property
    def job_id(self) -> str | None:
        given = self.item.get("job_id") or self.item.get("opts", {}).get("jobId")
        return None if given is None else str(given)

    @property
    def root(self) -> "Line":
        return self.parent.root if self.parent else self

    def drop_options(self, *names: str) -> None:
        for name in names:
            self.item.get("opts", {}).pop(name, None)


@dataclass
class Plan:
    lines: list[Line] = field(default_factory=list)  # Those to add, in order.
    existing: int = 0  # Left out, since their queue has their id or that of a job of their flow.
    orphans: int = 0  # Children whose parent is not in the file.
    sources: Counter[str] = field(default_factory=Counter)  # By the queue that they come from.
    ignored_columns: set[str] = field(default_factory=set)

    def jobs(self) -> list[ImportedJob]:
        jobs = {
            line: ImportedJob(
                split_name(line.queue)[1], line.item, bool(line.origin), line.has_band
            )
            for line in self.lines
        }
        for line, job in jobs.items():
            job.parent = jobs[line.parent] if line.parent else None
        return list(jobs.values())


def plan_import(call: Call, content: bytes, keep_queues: bool) -> Plan:
    """Reads Redis and changes nothing. Raises BadImport if any line is bad."""
    entries: deque[tuple[int, str | Row]] = deque()
    for entry in split_file(content):
        entries.append(entry)
        check_request_jobs(len(entries))
    if not entries:
        raise InvalidInput("The file has no jobs.")

    plan, problems = Plan(), []
    values_left = exactjson.max_values()  # Options stay in memory as objects, unlike data.
    bands = cache(lambda queue: {band.name for band in get_queue(queue).get_bands()})
    while entries:
        number, text = entries.popleft()  # So that its memory is free for the next.
        try:
            job = read_job(text)
            if not isinstance(text, str) and {"id", "state"} <= job.keys():
                # People make notes beside an export in their spreadsheet.
                plan.ignored_columns |= job.keys() - COLUMNS
                job = {name: value for name, value in job.items() if name in COLUMNS}
            plan.lines.append(_checked_line(call, number, job, keep_queues, bands))
        except InvalidInput as error:
            problems.append((number, str(error).removeprefix("Item 0: ")))
            if len(problems) == MAX_PROBLEMS:
                break
        else:
            options = exactjson.render(plan.lines[-1].item.get("opts"))
            if (values_left := values_left - count_values(options, values_left)) < 0:
                raise exactjson.too_many_values()
    if problems := problems or [*_link_flows(plan), *_shared_ids(plan.lines)]:
        raise BadImport(sorted(problems)[:MAX_PROBLEMS])
    plan.sources.update(line.origin.queue for line in plan.lines if line.origin)
    del plan.sources[""]
    kept = _without_existing(plan.lines)
    plan.lines, plan.existing = _in_order(kept), len(plan.lines) - len(kept)
    return plan


def _checked_line(
    call: Call,
    number: int,
    job: dict[str, Any],
    keep_queues: bool,
    bands: Callable[[str], set[str]],
) -> Line:
    new, origin = as_new(job)
    named = origin.queue if origin else validate(_QUEUE, new.pop("queue", None) or "")
    queue = named if keep_queues and named else call.queue_name
    if not origin and named and named != queue:
        raise InvalidInput(
            f"This job is for {named!r}. To add it there, keep the queues (keep_queues)."
        )
    if queue != call.queue_name:
        call.caller.require(Permission.ADD, queue)
        if split_name(queue)[0] != split_name(call.queue_name)[0]:
            raise InvalidInput(f"An import stays on one connection, and {queue!r} is on another.")
    name = new.get("name")
    if origin and name == "":  # A queue takes a job with no name, though a form does not.
        new["name"] = "unnamed"
    arguments = validate(JobSerializer, new) | {"name": name}
    _refuse_masks(arguments, is_masked=job.get("masked") is True)
    line = Line(number, queue, for_queue(call, queue, arguments), origin)

    checked, opts = line.item, line.item.get("opts", {})
    if origin and "band" in opts:
        line.has_band = bool(bands(queue))
        if not line.has_band or str(opts["band"]) in bands(queue):  # This spares a round trip.
            checked = checked | {"opts": opts | {"band": None}}
    ops.run(get_queue(queue), check_jobs, [checked])
    return line


def _refuse_masks(job: Mapping[str, Any], is_masked: bool) -> None:
    data: RawJson = job["data"]
    for text in (data.text, exactjson.render(job["opts"])):
        if has_masks(text) or (is_masked and MASK in text):
            raise InvalidInput(
                f"This job holds {MASK} in place of a secret. "
                "Export it with its secrets revealed, or fill in the real value."
            )


def _link_flows(plan: Plan) -> Iterator[tuple[int, str]]:
    """Gives each child its parent, and yields what keeps a flow from being rebuilt."""
    copies = [(line, line.origin) for line in plan.lines if line.origin]
    by_key = {(origin.queue.rpartition(":")[2], origin.id): line for line, origin in copies}
    # For a parent whose line names no queue, or whose queue someone has changed in the file.
    by_id = {origin.id: line for line, origin in copies if origin.children or not origin.queue}
    for line, origin in copies:
        parent = origin.parent and by_key.get(origin.parent)
        if origin.parent and not parent and origin.parent[1] != origin.id:
            parent = by_id.get(origin.parent[1])
        if not parent:
            plan.orphans += bool(origin.parent)
            line.drop_options(*FAILURE_OPTIONS, *(["jobId"] if origin.parent else []))
        else:
            line.parent = parent
            if parent.queue == line.queue and parent.origin and parent.origin.queue != origin.queue:
                yield line.number, _ACROSS_QUEUES.format(origin.queue, parent.origin.queue)
    found = Counter(line.parent for line in plan.lines)
    for line, origin in copies:
        if _is_too_deep(line):
            yield line.number, f"This job's flow is a circle, or is over {FLOW_DEPTH} jobs deep."
        elif found[line] < origin.children:
            yield (
                line.number,
                f"This job is a flow's parent, and the file has {found[line]:,} of its children, "
                "not all. Export every queue and state of the flow, or set children to "
                f"{found[line]} on this line to run it without the rest.",
            )


def _is_too_deep(line: Line) -> bool:
    for _ in range(FLOW_DEPTH):
        if not line.parent:
            return False
        line = line.parent
    return True


def _shared_ids(lines: list[Line]) -> Iterator[tuple[int, str]]:
    """Two different jobs under one id: the second would be taken for the first, and be lost."""
    first: dict[tuple[str, str | None], Line] = {}
    for line in lines:
        other = first.setdefault((line.queue, line.job_id), line)
        if not line.job_id or other is line or not line.origin or not other.origin:
            continue
        if line.origin.queue != other.origin.queue or line.parent or line.origin.children:
            yield line.number, f"Line {other.number} has the same job id, {line.job_id!r}."


def _without_existing(lines: list[Line]) -> list[Line]:
    """A flow goes in whole or not at all: a part would be tied to jobs that have run already."""
    taken: set[Line] = set()
    named = sorted((line for line in lines if line.job_id), key=lambda line: line.queue)
    for queue, own in groupby(named, lambda line: line.queue):
        batch = list(own)
        stored = ops.run(get_queue(queue), read_jobs, [str(line.job_id) for line in batch], 0)
        taken.update(line.root for line, job in zip(batch, stored, strict=True) if job)
    return [line for line in lines if line.root not in taken]


def _in_order(lines: list[Line]) -> list[Line]:
    """Jobs that have run come first, in the order in which they were added.

    An export lists those newest first. The others are in their serving order already, but for
    those of ordered groups.
    """
    past = [(line.origin, line) for line in reversed(lines) if _has_run(line) and line.origin]
    past.sort(key=lambda pair: pair[0].times)
    ordered: list[Line] = []
    for _, group in groupby(past, lambda pair: pair[0].times[0]):
        # Within one millisecond only the ids that a queue counts out are exact.
        together = list(group)
        if all(origin.id.isdecimal() for origin, _ in together):
            together.sort(key=lambda pair: (len(pair[0].id), pair[0].id))
        ordered += [line for _, line in together]
    rest = [line for line in lines if not _has_run(line)]
    placed = iter(sorted(filter(_place, rest), key=_place))
    return ordered + [next(placed) if _place(line) else line for line in rest]


def _place(line: Line) -> int:
    return (line.origin and line.origin.place) or 0


def _has_run(line: Line) -> bool:
    return bool(line.origin and not line.origin.is_in_line)


def describe(plan: Plan, queue: str) -> list[str]:
    """What is not plain about the import, a sentence each. Never a job's data."""
    notes = []
    targets = Counter(line.queue for line in plan.lines)
    if targets.keys() - {queue}:
        notes.append(f"Each goes to the queue that it came from: {_listed(targets)}.")
    elif len(plan.sources) > 1:
        notes.append(
            f"The file has jobs of {len(plan.sources):,} queues, and all go into {queue}: "
            f"{_listed(plan.sources)}."
        )
    if flows := {line.root for line in plan.lines if line.parent}:
        size = sum(line.root in flows for line in plan.lines)
        notes.append(
            f"{size:,} jobs are rebuilt as {wording.counted(len(flows), 'flow')}, "
            "where each parent waits for its children."
        )
    counts = {
        "finished or started already, and will run again": sum(
            bool(line.origin and _has_run(line) and any(line.origin.times[1:]))
            for line in plan.lines
        ),
        "will have no name": sum(not line.item["name"] for line in plan.lines),
        "will run alone, since the parent is not in the file": plan.orphans,
        "will have a priority in place of a band, since the queue has no bands": sum(
            not line.has_band for line in plan.lines
        ),
    }
    notes += [f"{wording.jobs(count)} {what}." for what, count in counts.items() if count]
    if plan.ignored_columns:
        names = ", ".join(name[:40] for name in sorted(plan.ignored_columns)[:5])
        notes.append(f"These columns are not read: {names}.")
    return notes


def _listed(counts: Counter[str]) -> str:
    shown = [f"{name[:100]} ({count:,})" for name, count in counts.most_common(10)]
    return ", ".join(shown) + (" and others" if len(counts) > len(shown) else "")
