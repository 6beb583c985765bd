"""Commands for job schedulers."""

from queuecore.commands.arguments import Arguments
from queuecore.commands.registry import command
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.ops.schedulers import records, running, saving
from queuecore.ops.schedulers.records import Scheduler
from queuecore.transport.steps import Steps

_REPEAT = ("pattern", "every", "tz", "startDate", "endDate", "limit", "immediately", "offset")


@command("upsertJobScheduler", "schedulers", "schedulerId", "repeat", "template", creates=True)
def upsert_job_scheduler(queue: QueueRef, message: Arguments) -> Steps[Job | None]:
    repeat = Arguments.of("repeat", message.require("repeat"), *_REPEAT)
    template = message.part("template", "name", "data", "opts")
    return saving.upsert_job_scheduler(
        queue,
        message.text("schedulerId"),
        pattern=repeat.get("pattern"),
        every=repeat.duration("every") if "every" in repeat else None,
        tz=repeat.text("tz") if "tz" in repeat else "UTC",
        start=repeat.instant("startDate"),
        end=repeat.instant("endDate"),
        limit=repeat.get("limit"),
        immediately=repeat.flag("immediately"),
        offset=repeat.duration("offset") if "offset" in repeat else None,
        name=template.get("name"),
        data=template.get("data"),
        opts=template.get("opts"),
    )


@command("getJobScheduler", "view", "schedulerId")
def get_job_scheduler(queue: QueueRef, message: Arguments) -> Steps[Scheduler | None]:
    return records.get_job_scheduler(queue, message.text("schedulerId"))


@command("getJobSchedulers", "view", "start", "end", "asc")
def get_job_schedulers(queue: QueueRef, message: Arguments) -> Steps[list[Scheduler]]:
    return records.get_job_schedulers(queue, *message.range(), message.flag("asc"))


@command("getJobSchedulersCount", "view")
def get_job_schedulers_count(queue: QueueRef, message: Arguments) -> Steps[int]:
    return records.get_job_schedulers_count(queue)


@command("removeJobScheduler", "schedulers", "schedulerId")
def remove_job_scheduler(queue: QueueRef, message: Arguments) -> Steps[bool]:
    return running.remove_job_scheduler(queue, message.text("schedulerId"))
