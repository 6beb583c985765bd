"""The kinds of job. To add one, write a class here and its column in expected.py."""

from datetime import UTC, datetime, timedelta

from queuecore import Step, ops
from queuecore.model import workflow
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.listing import list_ids
from queuecore.ops.schedulers.running import OVERLAPS
from queuecore.ops.workflows import children, storing
from tests.queuecore.ops.helpers import claim, complete_next, finish
from tests.support.groups import beat, group_keys

HOUR = 3600
NAME = "subject"


class Plain:
    """Puts one job into `queue`. Its relatives, if it has any, are in `others`."""

    options = {}

    def __init__(self, connection, raw):
        self.queue, self.others = connection.queue("jobs"), connection.queue("others")
        self.raw = raw
        self.id = None

    def configure(self):
        """The settings that the queue needs."""

    def add(self, **options):
        self.id = self.queue.add(NAME, **self.options, **options).id

    def make_ready(self):
        """Whatever must happen before a worker can take the job."""

    def show_to_node(self):
        """The same for one of Node's workers."""
        self.make_ready()

    def ties(self):
        """In a few words, what has become of whatever makes this kind special."""
        return "-"

    @property
    def job(self):
        return self.queue.get_job(self.id)


class Prioritized(Plain):
    options = {"priority": 7}

    def ties(self):
        return f"priority {self.job.priority}" if self.job else "-"


class Banded(Plain):
    options = {"band": "pro"}

    def configure(self):
        self.queue.set_bands([("vip", 10), ("pro", 10), ("free", 10)])

    def ties(self):
        return ["vip", "pro", "free"][(self.job.priority - 1) // 10] if self.job else "-"


class Delayed(Plain):
    options = {"delay": 5 * HOUR}

    def make_ready(self):
        self.raw.zadd(
            ops.ref(self.queue).key("delayed"), {self.id: 4096}, xx=True
        )  # As if time had passed.

    def ties(self):
        if not self.job or self.job.state != "delayed":
            return "-"
        return f"in {round((self.job.run_at - datetime.now(UTC)) / timedelta(hours=1))} h"


class Deduplicated(Plain):
    options = {"deduplication": "only-one"}

    def ties(self):
        return "id free" if self.queue.add("again", **self.options).state else "id held"


class Scheduled(Delayed):
    def add(self, **options):
        start = datetime.now(UTC) + timedelta(hours=5)
        self.queue.upsert_job_scheduler("s", every=24 * HOUR, start=start, name=NAME, **options)
        (self.id,) = ops.run(self.queue, list_ids, "delayed").items

    def ties(self):
        due = self.raw.zscore(ops.ref(self.queue).key("repeat"), "s")
        if due is None:
            return "no schedule"
        run = f"repeat:s:{due:.0f}"
        if self.queue.get_job_state(run) != "delayed":
            return "schedule lost"
        return "still next" if run == self.id else "next made"


class WithoutOverlap(Scheduled):
    """Its tie is whether the schedule's next run would be skipped, were it due now."""

    def add(self, **options):
        super().add(overlap="skip", **options)

    def ties(self):
        if (schedule := super().ties()) != "next made":
            return schedule
        ref = ops.ref(self.queue)
        run = f"repeat:s:{self.raw.zscore(ref.key('repeat'), 's'):.0f}"
        self.raw.zadd(ref.key("delayed"), {run: 4096}, xx=True)
        (job,) = (job for job in claim(self.queue, 2) if job.id == run)
        return "next skipped" if job.fields.get(OVERLAPS) else "next runs"


class Parent(Plain):
    def add(self, **options):
        child = {"name": "child", "queue": "others", "job_id": "child"}
        self.id = self.queue.add_flow({"name": NAME, "children": [child], **options}).job.id

    def make_ready(self):
        complete_next(self.others)

    def ties(self):
        child = self.others.get_job("child")
        return f"child {child.state if child else 'gone'}"


class Child(Plain):
    def add(self, **options):
        child = {"name": NAME, "queue": "jobs", **self.options, **options}
        flow = self.others.add_flow({"name": "parent", "job_id": "parent", "children": [child]})
        self.id = flow.children[0].job.id

    def ties(self):
        parent = self.others.get_job("parent")
        if parent.state == "failed":
            assert ops.ref(self.queue).key(self.id) in parent.error, (
                "A failed parent names the child."
            )
            return "parent failed"
        if parent.deferred_failure:
            return "parent to fail"
        return {"waiting-children": "parent waits", "waiting": "parent runs"}[parent.state]


class IgnoredChild(Child):
    options = {"on_failure": "ignore"}


class VitalChild(Child):
    options = {"on_failure": "fail_parent"}


class Grouped(Plain):
    options = {"group": "acme"}

    def configure(self):
        self.queue.set_group_limits(concurrency=1)

    def show_to_node(self):
        self.queue.reschedule_job(self.id, delay=0.001)  # Node promotes what is due.

    def read_group(self):
        if self.queue.status().groups:
            beat(self.queue)  # Which is when a group learns what Node has done.
        return self.queue.get_group("acme")

    def ties(self):
        group = self.read_group()
        if not group_keys(self.raw, self.queue):
            return "no group"
        counts = {"backlog": group.backlog, "running": group.running, "deferred": group.deferred}
        held = " ".join(f"{count} {name}" for name, count in counts.items() if count)
        return held or ("slot kept" if group.held_by == "concurrency" else "")


class OrderedHead(Grouped):
    """It has been claimed once, so its group is at this job."""

    def configure(self):
        self.queue.set_group_limits(ordered=True)

    def add(self, **options):
        super().add(**options)
        finish(self.queue, *map(outcomes.handed_back, claim(self.queue)))

    def ties(self):
        self.read_group()
        self.queue.add("follower", **self.options)
        if started := [job.name for job in claim(self.queue, 5)]:
            return " and ".join(started) + " runs"
        return f"held: {self.read_group().held_by}"


class Parked(Plain):
    """Its name is paused, and a claim has passed it over."""

    def configure(self):
        self.queue.pause_job_name(NAME)

    def add(self, **options):
        super().add(**options)
        assert claim(self.queue) == []

    def make_ready(self):
        self.queue.resume_job_name(NAME)

    def ties(self):
        return "runs" if claim(self.queue) else "held" if self.job and self.job.held_reason else "-"


class Suspended(Plain):
    """It has stored a step, and waits for a signal."""

    def add(self, **options):
        super().add(**options)
        (job,) = claim(self.queue)
        record = workflow.dump_step(Step("charge", "step", 1, 0, "completed", 0))
        write = storing.StepWrite(job.id, job.token, workflow.STEP + "charge", record, len(record))
        ops.run(self.queue, storing.write_steps, [write])
        finish(self.queue, storing.suspended(job, [self.wait()], 0))

    def wait(self):
        return Step("go", "signal", 2, 0, details={"signals": ["go"]})

    def make_ready(self):
        self.queue.signal(self.id, "go")

    def ties(self):
        if not (job := self.job):
            return "-"
        return "waits" if job.waiting_for else "step kept" if job.steps else "no step"


class ParentByHandler(Suspended):
    """It has a counted id, and has added its child while it ran."""

    def wait(self):
        items = [{"name": "child", "queue": "others", "job_id": "child"}]
        entries, _ = children.plan(ops.ref(self.queue), self.id, items, "seed", 0)
        ops.run(self.queue, children.add_children, entries)
        return Step("parts", "children", 2, 0)

    make_ready, ties = Parent.make_ready, Parent.ties


KINDS = {
    "plain": Plain,
    "prioritized": Prioritized,
    "banded": Banded,
    "delayed": Delayed,
    "deduplicated": Deduplicated,
    "scheduled": Scheduled,
    "no overlap": WithoutOverlap,
    "parent": Parent,
    "child": Child,
    "child:ignore": IgnoredChild,
    "child:fail_parent": VitalChild,
    "grouped": Grouped,
    "ordered head": OrderedHead,
    "paused name": Parked,
    "suspended": Suspended,
    "parent by handler": ParentByHandler,
}
