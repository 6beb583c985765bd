"""Jobs that wait for other jobs. What is in a hidden queue is neither shown nor counted."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from queuecore import Job, ops
from queuecore.ops.inspect.reading import read_jobs
from queuedeck.auth.access import Caller
from queuedeck.connections import get_queue
from queuedeck.services.queries.scope import open_job
from queuedeck.services.queries.summaries import (
    FIELD_BYTES,
    JobSummary,
    sees_key,
    sibling_name,
    summarize,
)

KINDS = ("failed", "pending", "ignored", "completed")
TREE_NODES = 200
CHILDREN_SHOWN = 50
TREE_DEPTH = 30


@dataclass(frozen=True)
class JobLink:
    queue: str
    id: str


@dataclass
class FlowNode:
    job: JobSummary
    children: list["FlowNode"] = field(default_factory=list)
    more: int = 0  # Children that are not shown.


def parent_of(caller: Caller, queue: str, job: Job) -> JobLink | None:
    if job.parent is None or not sees_key(caller, queue, job.fields.get("parentKey", "")):
        return None
    return JobLink(sibling_name(queue, job.parent.queue), job.parent.id)


def child_counts(caller: Caller, queue: str, job_id: str) -> dict[str, int]:
    return _children(caller, queue, job_id, 1)[1]


def flow_tree(caller: Caller, queue: str, job_id: str) -> FlowNode | None:
    """The job's flow from its highest visible ancestor, or None if it is in none."""
    job = open_job(caller, queue, job_id, FIELD_BYTES)
    line = [JobLink(queue, job_id)]  # From the job upwards. It is shown however wide the tree is.
    while (link := parent_of(caller, line[-1].queue, job)) and len(line) < TREE_DEPTH:
        [parent] = ops.run(get_queue(link.queue), read_jobs, [link.id], field_bytes=FIELD_BYTES)
        if parent is None or link in line or not summarize(caller, link.queue, [parent]):
            break
        line.append(link)
        job = parent

    way_down = dict(zip(line[1:], line, strict=False))
    nodes = _nodes(caller, line[-1:])
    placed = {line[-1]}
    waiting = deque((node, 1) for node in nodes)
    while waiting:
        node, depth = waiting.popleft()
        here = JobLink(node.job.queue, node.job.id)
        links, counts = _children(caller, here.queue, here.id, CHILDREN_SHOWN)
        room = min(CHILDREN_SHOWN, max(TREE_NODES - len(placed), 0)) if depth < TREE_DEPTH else 0
        links = links[:room] + ([way_down[here]] if here in way_down else [])
        links = [link for link in dict.fromkeys(links) if link not in placed]
        placed.update(links)
        node.children = _nodes(caller, links)
        node.more = max(sum(counts.values()) - len(links), 0)
        waiting += ((child, depth + 1) for child in node.children)
    return next((root for root in nodes if root.children or root.more), None)


def _children(
    caller: Caller, queue: str, job_id: str, limit: int
) -> tuple[list[JobLink], dict[str, int]]:
    """Some visible children, and their count by kind. A limited caller's count stops at a page."""
    opened = get_queue(queue)
    found = opened.get_children(
        job_id, ops.ref(opened).limits.page_rows if caller.is_limited else limit
    )
    links, counts = [], {}
    for kind in KINDS:
        # A colon marks a child under another prefix, which this connection cannot show.
        refs = [ref for ref in getattr(found, kind) if ":" not in ref.queue]
        named = [JobLink(sibling_name(queue, ref.queue), ref.id) for ref in refs]
        seen = [link for link in named if caller.sees(link.queue)]
        counts[kind] = len(seen) if caller.is_limited else found.counts[kind]
        links += seen
    return links, counts


def _nodes(caller: Caller, links: list[JobLink]) -> list[FlowNode]:
    ids = defaultdict(list)
    for link in links:
        ids[link.queue].append(link.id)
    rows: list[JobSummary] = []
    for queue, job_ids in ids.items():
        jobs = ops.run(get_queue(queue), read_jobs, job_ids, field_bytes=FIELD_BYTES)
        rows += summarize(caller, queue, [job for job in jobs if job is not None])
    rows.sort(key=lambda row: (row.created_at.timestamp() if row.created_at else 0, row.name))
    return [FlowNode(row) for row in rows]
