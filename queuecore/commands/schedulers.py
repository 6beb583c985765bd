"""Commands for job schedulers."""

from queuecore import scheduler_records, scheduler_saving, schedulers
from queuecore.base import QueueRef
from queuecore.commands.arguments import Arguments
from queuecore.commands.registry import command
from queuecore.job import Job
from queuecore.scheduler_records import Scheduler
from queuecore.steps import Steps

_REPEAT = ("pattern", "every", "tz", "startDate", "endDate", "limit", "immediately", "offset")


@command("upsertJobScheduler", "schedulers", "schedulerId", "repeat", "template", creates=True)
def upsert_job_scheduler(queue: QueueRef, message: Arguments) -> Steps[Job | None]:
    repeat = Arguments.of("repeat", message.require("repeat"), *_REPEAT)
    template = message.part("template", "name", "data", "opts")
    return scheduler_saving.upsert_job_scheduler(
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
    return scheduler_records.get_job_scheduler(queue, message.text("schedulerId"))


@command("getJobSchedulers", "view", "start", "end", "asc")
def get_job_schedulers(queue: QueueRef, message: Arguments) -> Steps[list[Scheduler]]:
    return scheduler_records.get_job_schedulers(queue, *message.range(), message.flag("asc"))


@command("getJobSchedulersCount", "view")
def get_job_schedulers_count(queue: QueueRef, message: Arguments) -> Steps[int]:
    return scheduler_records.get_job_schedulers_count(queue)


@command("removeJobScheduler", "schedulers", "schedulerId")
def remove_job_scheduler(queue: QueueRef, message: Arguments) -> Steps[bool]:
    return schedulers.remove_job_scheduler(queue, message.text("schedulerId"))
