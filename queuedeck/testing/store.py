"""Jobs in memory, which move between states as they do in Redis."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from queuecore import Job, Scheduler
from queuecore.errors import JobNotFound, WrongState
from queuecore.model import follow_up, jsontext, workflow
from queuecore.model.states import FINISHED, READY
from queuecore.model.times import local_ms
from queuecore.model.workflow import CheckedSignal
from queuecore.ops.produce.adding import fingerprint_of
from queuecore.ops.produce.plans import Entry
from queuecore.worker import MemoryStepStore
from queuedeck.connections import get_connection, join_name, split_name
from queuedeck.enqueue import outbox
from queuedeck.enqueue.producer import with_id
from queuedeck.testing.transactions import Commit

# With one of these a child that does not complete lets its parent go on.
_TOLERATED = ("idof", "rdof", "cpof")


@dataclass(eq=False)
class Record:
    job: Job  # Its queue is the full name.
    key: str  # As in Redis.
    commit: Commit
    parent: "Record | None" = None
    children: list["Record"] = field(default_factory=list)
    awaited: set["Record"] = field(default_factory=set)
    logs: list[str] = field(default_factory=list)
    due: int = 0
    turn: int = 0  # Of its latest entry in a line. Other entries are stale.

    def children_results(self) -> dict[str, Any]:
        return {one.key: one.job.result for one in self.children if one.job.state == "completed"}


class MemoryStore:
    def __init__(self) -> None:
        self.ahead_ms = 0
        self.schedulers: dict[tuple[str, str], Scheduler] = {}
        self.ended: list[Record] = []  # Until the middleware has been told.
        self._paused: set[tuple[str, ...]] = set()  # A queue, perhaps with a name or a group.
        self._records: dict[tuple[str, str], Record] = {}
        self._owners: dict[tuple[str, str], tuple[Record, float | None]] = {}  # Of deduplication.
        self._once: dict[tuple[str, str], tuple[Commit, str, list[Job]]] = {}
        self._signals: list[tuple[Commit, Record, CheckedSignal]] = []  # Until the next run.
        self._signal_keys: set[tuple[Record, str | None]] = set()
        self._awaiting_signals: dict[Record, float] = {}  # With each one's deadline.
        self._turns = count(1)
        self._ready: dict[str, list[tuple[int, int, Record]]] = defaultdict(list)
        self._delayed: list[tuple[int, int, Record]] = []
        self._held: list[tuple[int, int, Record]] = []

    def now(self) -> int:
        return local_ms() + self.ahead_ms

    # Reading

    def jobs(self) -> Iterator[Job]:
        return (record.job for record in list(self._records.values()) if record.commit.stands)

    def record(self, queue: str, job_id: str) -> Record | None:
        record = self._records.get((queue, job_id))
        return record if record and record.commit.stands else None

    def require(self, queue: str, job_id: str) -> Record:
        if record := self.record(queue, job_id):
            return record
        raise JobNotFound(f"There is no job {job_id!r} in the queue {queue!r}.")

    def find(self, queue: str, job_id: str) -> Job | None:
        record = self.record(queue, job_id)
        return record.job if record else None

    # Adding

    def add(self, queue: str, entries: list[Entry], key: str | None = None) -> list[Job]:
        if key is not None and (earlier := self._once.get((queue, key))) and earlier[0].stands:
            if earlier[1] != fingerprint_of(entries):
                raise WrongState("This idempotency key was already used for different jobs.")
            return earlier[2]
        commit = Commit()
        jobs = [self._add(queue, with_id(entry), commit) for entry in entries]
        if key is not None:
            self._once[queue, key] = commit, fingerprint_of(entries), jobs
        return jobs

    def _add(self, home: str, entry: Entry, commit: Commit) -> Job:
        plan, alias = jsontext.load_object(entry[3]), split_name(home)[0]
        # A job of a flow may be for another queue, which its plan names by key prefix.
        queue = join_name(alias, plan["queue"].split(":")[-2]) if "queue" in plan else home
        job = outbox.job_of(queue, entry)
        job.fields["timestamp"] = str(plan.get("timestamp", self.now()))
        key = f"{get_connection(alias).prefix}:{split_name(queue)[1]}:{job.id}"
        record = Record(job, key, commit)
        record.due = plan.get("at") or int(job.fields["timestamp"]) + plan.get("delay", 0)
        if other := self.record(queue, job.id) or self._deduplicate(record, plan.get("dedup")):
            return Job(queue, other.job.id, job.fields)
        if "parent" in plan and (link := job.opts.get("parent")):
            parent = self.require(join_name(alias, link["queue"].rpartition(":")[2]), link["id"])
            job.fields |= {"parentKey": parent.key, "parent": plan["parent"]["json"]}
            record.parent = parent
            parent.children.append(record)
            parent.awaited.add(record)
        self._records[queue, job.id] = record
        if plan.get("has_children"):
            job.state = "waiting-children"
        else:
            self.place(record, front=plan.get("lifo", False))
        return job

    def _deduplicate(self, record: Record, rule: dict[str, Any] | None) -> Record | None:
        """The job that stands for this one, if any."""
        if not rule:
            return None
        slot, now = (record.job.queue, rule["id"]), self.now()
        owner, until = self._owners.get(slot, (None, None))
        own_until = now + rule["ttl"] if "ttl" in rule else None
        if owner and owner.commit.stands and owner.job.state != "cancelled":
            state = owner.job.state
            if rule.get("replace") and state == "delayed" and not owner.job.waiting_for:
                self.remove(owner)
            elif rule.get("keepLastIfActive") and state == "active":
                pass  # It cannot start before that one has ended.
            elif now < until if until else state not in FINISHED:
                if rule.get("extend"):
                    self._owners[slot] = owner, own_until
                if rule.get("reschedule") and state == "delayed":
                    owner.due = record.due
                    self.place(owner)
                return owner
        self._owners[slot] = record, own_until
        record.job.fields["deid"] = rule["id"]
        return None

    # Workflows

    def signal(self, queue: str, signal: CheckedSignal) -> None:
        record = self.require(queue, signal.job_id)
        if (
            record.job.state in FINISHED
            and (record, signal.idempotency_key) not in self._signal_keys
        ):
            raise WrongState(f"Job {signal.job_id} has finished, so it takes no signal.")
        self._signals.append((Commit(), record, signal))

    def follow_up(self, record: Record, reason: str) -> None:
        """What `follow_up.lua` does."""
        job, fields = record.job, record.job.fields
        is_done = fields.pop(follow_up.DONE, None) or job.name.endswith(follow_up.SUFFIX)
        if job.opts.get(follow_up.OPTION) and not is_done:
            plan = jsontext.dump_text({"priority": job.priority})
            entry = job.name + follow_up.SUFFIX, fields["data"], fields["opts"], plan
            self.add(job.queue, [entry])[0].fields[follow_up.REASON] = reason

    def suspend(self, record: Record, mark: str, due: int | None) -> None:
        job = record.job
        job.fields[workflow.WAITING_FOR], job.state = mark, "delayed"
        kind = job.waiting_for and job.waiting_for.kind
        if kind == "children":
            job.state, record.due = "waiting-children", 0
            self._release(record)
        elif kind == "signal":
            self._awaiting_signals[record] = due or math.inf
        else:
            record.due = due or 0
            self.place(record)

    def _wake_suspended(self, until: float) -> None:
        """A run with no end leaves timeouts alone, or no test could ever send a signal in time."""
        signals, self._signals = self._signals, []
        for commit, record, (_, name, data, key) in signals:
            if commit.stands and (record, key) not in self._signal_keys:
                MemoryStepStore.keep_signal(record.job, name, data)
                self._signal_keys |= {(record, key)} if key else set()
        for record, due in list(self._awaiting_signals.items()):
            if wait := record.job.waiting_for:
                unread = {one.name for one in workflow.read_signals(record.job.fields)}
                if not unread.isdisjoint(wait.signals):
                    due = 0
                elif due > (self.now() if until == math.inf else until):
                    continue
                if record.due != due or not due:
                    record.due = int(due)
                    self.place(record)
            if record.job.state != "delayed" or not wait:
                del self._awaiting_signals[record]

    # Moving

    def place(self, record: Record, front: bool = False) -> None:
        """Among the delayed or the ready, by its due time."""
        job, record.turn = record.job, next(self._turns)
        if record.due > self.now():
            job.state = "delayed"
            job.observe(due=record.due)
            heapq.heappush(self._delayed, (record.due, record.turn, record))
        else:
            job.state = "prioritized" if job.priority else "waiting"
            record.turn *= -1 if front and not job.priority else 1
            heapq.heappush(self._ready[job.queue], (job.priority, record.turn, record))

    def take(self, until: float) -> Record | None:
        """The next job to run. The clock skips ahead if none is ready, but not past `until`."""
        self._wake_suspended(until)
        while True:
            while self._first(self._delayed) and self._delayed[0][0] <= self.now():
                self.place(heapq.heappop(self._delayed)[2])
            if lines := [line for line in self._ready.values() if self._first(line)]:
                entry = heapq.heappop(min(lines, key=lambda line: line[0][1]))
                if not self._is_held(entry[2].job):
                    return entry[2]
                self._held.append(entry)
            elif self._delayed and self._delayed[0][0] <= until:
                self.ahead_ms += self._delayed[0][0] - self.now()
            else:
                return None

    def end(self, record: Record, state: Any, with_parent: bool = False) -> None:
        record.job.state, record.job.fields["finishedOn"] = state, str(self.now())
        self.ended.append(record)
        if with_parent or not (parent := record.parent):
            return
        opts = {} if state == "completed" else record.job.opts
        if state == "completed" or any(map(opts.get, _TOLERATED)):
            parent.awaited.discard(record)
        if opts.get("fpof"):
            parent.job.fields["defa"] = f"child {record.key} failed"
        self._release(parent, at_once=bool(opts.get("fpof") or opts.get("cpof")))

    def cancel(self, record: Record, with_parent: bool = False) -> None:
        self.end(record, "cancelled", with_parent)
        for child in record.children:
            if child.job.state not in FINISHED:
                self.cancel(child, with_parent=True)

    def remove(self, record: Record) -> None:
        self._records.pop((record.job.queue, record.job.id), None)
        self._owners.pop((record.job.queue, record.job.deduplication_id or ""), None)
        record.job.state = "unknown"
        for child in record.children:
            self.remove(child)
        if record.parent:
            record.parent.awaited.discard(record)
            self._release(record.parent)

    def set_paused(self, what: tuple[str, ...], is_paused: bool) -> bool:
        """Returns whether that changed anything."""
        was_paused = self.is_paused(what)
        (self._paused.add if is_paused else self._paused.discard)(what)
        while self._held:
            entry = self._held.pop()
            heapq.heappush(self._ready[entry[2].job.queue], entry)
        return was_paused != is_paused

    def is_paused(self, what: tuple[str, ...]) -> bool:
        return what in self._paused

    def _is_held(self, job: Job) -> bool:
        parts = [(), ("name", job.name), ("group", job.group or "")] if self._paused else []
        return any((job.queue, *part) in self._paused for part in parts)

    def _release(self, parent: Record, at_once: bool = False) -> None:
        if parent.job.state == "waiting-children" and (at_once or not parent.awaited):
            self.place(parent, front=True)

    def _first(self, line: list[tuple[int, int, Record]]) -> bool:
        """Drops what is stale from the head of a line, and says whether anything is left."""
        while line:
            _, turn, record = line[0]
            is_in_line = record.job.state in (*READY, "delayed")
            if turn == record.turn and is_in_line and record.commit.stands:
                return True
            heapq.heappop(line)
        return False
