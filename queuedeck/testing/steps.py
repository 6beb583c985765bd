"""Steps, signals and a running job's children, for jobs in memory."""

from collections.abc import Sequence

from queuecore import Job, JobRef, ops
from queuecore.ops.produce.outgoing import Outgoing
from queuecore.ops.produce.plans import Entry
from queuecore.ops.workflows.children import Ending
from queuecore.worker import MemoryStepStore
from queuedeck.connections import join_name, split_name
from queuedeck.enqueue.producer import get_queue
from queuedeck.testing.store import MemoryStore, Record
from queuedeck.worker.transactions import refuse_step_in_transaction, transaction_depth


class CapturedSteps(MemoryStepStore):
    """Of one attempt."""

    def __init__(self, store: MemoryStore, record: Record) -> None:
        super().__init__(ops.ref(get_queue(record.job.queue)))
        self.ahead_ms = store.ahead_ms
        self._store, self._record = store, record
        self._test_depth = transaction_depth()

    def check_step(self, name: str) -> None:
        refuse_step_in_transaction(name, self._test_depth)

    def add_children(self, job: Job, entries: list[Entry]) -> None:
        with Outgoing(self.queue) as outgoing:
            outgoing.added(self._store.add(self._record.job.queue, outgoing.with_headers(entries)))

    def needs_children(self, job: Job) -> bool:
        return bool(self._record.awaited)

    def read_endings(self, job: Job, refs: Sequence[JobRef]) -> list[Ending]:
        alias = split_name(self._record.job.queue)[0]
        return [_ending(self._store.find(join_name(alias, ref.queue), ref.id)) for ref in refs]


def _ending(child: Job | None) -> Ending:
    if child and child.state in ("failed", "cancelled"):
        return Ending(None, child.error if child.state == "failed" else "cancelled")
    return Ending(child.result_text if child else None, None)
