"""Steps without Redis, for a project's tests. They stay in the fields of the job that is run."""

from collections.abc import Sequence

from queuecore.errors import WrongState
from queuecore.model import jsontext, workflow
from queuecore.model.job import Job, JobRef
from queuecore.model.keys import QueueRef
from queuecore.model.times import local_ms
from queuecore.ops.produce.plans import Entry
from queuecore.ops.workflows.children import Ending
from queuecore.worker.workflows.store import Reply, release


class MemoryStepStore:
    """Keeps steps in memory, for `run_inline`.

    Its clock is `ahead_ms` fast. A subclass that can run other jobs provides the children.
    """

    def __init__(self, queue: QueueRef) -> None:
        self.queue = queue
        self.ahead_ms = 0

    @staticmethod
    def keep_signal(job: Job, name: str, data_text: str) -> None:
        number = int(job.fields.get(workflow.LAST_SIGNAL, 0)) + 1
        head = jsontext.dump_text({"name": name, "sent": local_ms()})
        job.fields[workflow.LAST_SIGNAL] = str(number)
        job.fields[f"{workflow.SIGNAL}{number}"] = f"{head}\n{data_text}"

    def check_step(self, name: str) -> None:
        """Any step may run."""

    def send(self, reply: Reply) -> None:
        write = reply.write
        reply.job.fields.pop(write.uses_up, None)  # The journal has put the step itself there.
        reply.answer, reply.now = [write.last_signal], local_ms() + self.ahead_ms
        release([reply])

    def add_children(self, job: Job, entries: list[Entry]) -> None:
        raise WrongState("A job that is run inline cannot add children.")

    def needs_children(self, job: Job) -> bool:
        return False

    def read_endings(self, job: Job, refs: Sequence[JobRef]) -> list[Ending]:
        return [Ending(None, None) for _ in refs]

    def retry_children(self, job: Job, refs: Sequence[JobRef]) -> None:
        raise WrongState("A job that is run inline cannot retry children.")
