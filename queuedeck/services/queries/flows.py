"""Jobs that wait for other jobs. What is in a hidden queue is neither shown nor counted."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from queuecore import Job, JobRef, ops
from queuecore.ops.inspect.outline import Outline, read_outline
from queuecore.ops.inspect.reading import read_in_siblings
from queuedeck.auth.access import Caller
from queuedeck.connections import get_queue, sibling_name
from queuedeck.services.queries.scope import open_job
from queuedeck.services.queries.summaries import FIELD_BYTES, JobSummary, sees_key, summarize

KINDS = ("failed", "pending", "ignored", "completed")
TREE_NODES = 200
CHILDREN_SHOWN = 50
FAILURES_SHOWN = 10
TREE_DEPTH = 30


@dataclass(frozen=True)
class JobLink:
    queue: str
    id: str


@dataclass(frozen=True)
class ChildCounts:
    completed: int = 0
    failed: int = 0  # Or cancelled, whether the parent tolerates that or not.
    pending: int = 0

    @property
    def total(self) -> int:
        return self.completed + self.failed + self.pending


@dataclass
class FlowNode:
    job: JobSummary
    children: list["FlowNode"] = field(default_factory=list)  # Those that lead to a failure first.
    more: int = 0  # Children that are not shown.
    counts: ChildCounts = ChildCounts()
    has_failure: bool = False  # Below it, at any depth.
    # Of the top node only: some of the jobs where failures began, and whether all were looked at.
    failures: list[JobSummary] = field(default_factory=list)
    complete: bool = True


def parent_of(caller: Caller, queue: str, job: Job) -> JobLink | None:
    if job.parent is None or not sees_key(caller, queue, job.fields.get("parentKey", "")):
        return None
    return JobLink(sibling_name(queue, job.parent.queue), job.parent.id)


def child_counts(caller: Caller, queue: str, job_id: str) -> dict[str, int]:
    """By kind. A limited caller's count stops at a page."""
    opened = get_queue(queue)
    found = opened.get_children(job_id, ops.ref(opened).limits.page_rows * caller.is_limited)
    if not caller.is_limited:
        return {kind: found.counts[kind] for kind in KINDS}
    return {kind: len(_visible(caller, queue, getattr(found, kind))) for kind in KINDS}


def flow_tree(caller: Caller, queue: str, job_id: str) -> FlowNode | None:
    """The job's flow from its highest visible ancestor, or None if it is in none."""
    open_job(caller, queue, job_id, FIELD_BYTES)
    return draw_flow(caller, queue, job_id, CHILDREN_SHOWN)


def draw_flow(caller: Caller, queue: str, job_id: str, width: int) -> FlowNode | None:
    """As flow_tree, for a job that the caller has opened, with `width` children of each parent."""
    opened = get_queue(queue)
    named = ops.ref(opened).limits.page_rows if caller.is_limited else max(width, FAILURES_SHOWN)
    shape = _Shape(caller, queue, ops.run(opened, read_outline, job_id, named))
    if not shape.branches:
        return None
    chosen = shape.choose(width)
    causes = shape.causes()
    rows = _read(caller, queue, [*chosen, *causes])
    # An ancestor may be gone, or hidden by a hook.
    above_a_gap = next((n for n, ref in enumerate(shape.line) if ref not in rows), len(shape.line))
    if not above_a_gap:
        return None

    def node_of(ref: JobRef) -> FlowNode:
        below = [child for child in chosen[ref] if child in rows]
        below.sort(key=lambda child: (not shape.has_or_is_failure(child), *_order(rows[child])))
        counts = shape.counts(ref)
        more = max(counts.total - len(chosen[ref]), 0)
        return FlowNode(rows[ref], list(map(node_of, below)), more, counts, ref in shape.failing)

    root = node_of(shape.line[above_a_gap - 1])
    root.failures = [rows[ref] for ref in causes if ref in rows]
    root.complete = shape.is_complete
    return root if root.children or root.more else None


class _Shape:
    """The visible part of an outline."""

    def __init__(self, caller: Caller, queue: str, outline: Outline) -> None:
        self.is_complete = outline.is_complete
        self._caller, self._queue = caller, queue
        seen = set(_visible(caller, queue, outline.line))
        self.line = list(takewhile(seen.__contains__, outline.line))[:TREE_DEPTH]
        self.branches = outline.branches
        self._parents = outline.parents
        self._failed = {
            child: parent
            for parent, branch in self.branches.items()
            for child in _visible(caller, queue, branch.unsuccessful)
        }
        # Each visible ancestor of a failed job, with its children on the way there.
        self.failing: dict[JobRef, dict[JobRef, None]] = defaultdict(dict)
        for child in self._failed:
            while (parent := self._parents.get(child)) and _visible(caller, queue, [parent]):
                if child in self.failing[parent]:
                    break
                self.failing[parent][child], child = None, parent

    def has_or_is_failure(self, ref: JobRef) -> bool:
        return ref in self._failed or ref in self.failing

    def counts(self, ref: JobRef) -> ChildCounts:
        if (branch := self.branches.get(ref)) is None:
            return ChildCounts()
        if not self._caller.is_limited:
            return ChildCounts(branch.completed, branch.failed, branch.pending)
        # A limited caller's count stops at a page.
        kinds = (branch.done, branch.unsuccessful, branch.running)
        return ChildCounts(*(len(_visible(self._caller, self._queue, refs)) for refs in kinds))

    def causes(self) -> list[JobRef]:
        """The failed jobs that have no failure below them, nearest to the top first."""
        found: list[JobRef] = []
        level, met = self.line[-1:], set(self.line[-1:])
        while level and len(found) < FAILURES_SHOWN:
            level = [c for ref in level for c in self.failing.get(ref, ()) if c not in met]
            met.update(level)
            found += [ref for ref in level if ref not in self.failing]
        return found[:FAILURES_SHOWN]

    def choose(self, width: int) -> dict[JobRef, list[JobRef]]:
        """The jobs to draw, each with its children. This job and its ancestors always are."""
        way_down = dict(zip(self.line[1:], self.line, strict=False))
        chosen: dict[JobRef, list[JobRef]] = {self.line[-1]: []}
        waiting = deque([(self.line[-1], 1)])
        while waiting:
            ref, depth = waiting.popleft()
            branch = self.branches.get(ref)
            others = [*branch.running, *branch.done] if branch else []
            # A small flow is drawn whole. In a large one only what failed, and this job, unfold.
            if len(chosen) > 4 * width and ref not in self.failing and ref not in self.line:
                others = []
            room = min(width, max(TREE_NODES - len(chosen), 0)) if depth < TREE_DEPTH else 0
            wanted = [*self.failing.get(ref, ()), *_visible(self._caller, self._queue, others)]
            below = [
                *list(dict.fromkeys(wanted))[:room],
                *([way_down[ref]] if ref in way_down else []),
            ]
            chosen[ref] = [child for child in dict.fromkeys(below) if child not in chosen]
            chosen |= {child: [] for child in chosen[ref]}
            waiting += ((child, depth + 1) for child in chosen[ref])
        return chosen


def _visible(caller: Caller, queue: str, refs: Iterable[JobRef]) -> list[JobRef]:
    # A colon marks a job under another prefix, which this connection cannot show.
    return [r for r in refs if ":" not in r.queue and caller.sees(sibling_name(queue, r.queue))]


def _read(caller: Caller, queue: str, refs: list[JobRef]) -> dict[JobRef, JobSummary]:
    ids = defaultdict(list)
    for ref in dict.fromkeys(refs):
        ids[ref.queue].append(ref.id)
    rows: dict[JobRef, JobSummary] = {}
    for own, jobs in ops.run(get_queue(queue), read_in_siblings, ids, FIELD_BYTES).items():
        name = sibling_name(queue, own)
        rows |= {JobRef(own, row.id): row for row in summarize(caller, name, filter(None, jobs))}
    return rows


def _order(row: JobSummary) -> tuple[float, str, int, str]:
    return row.created_at.timestamp() if row.created_at else 0, row.name, len(row.id), row.id
