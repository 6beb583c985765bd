from django.db import transaction

from queuedeck.tasks import compat, current_job

task = compat.framework.task


@task
def approve(order: int):
    job = current_job()
    charge = job.step("charge", lambda: order * 2)
    return [charge, job.wait_for("approved", timeout=3600)]


@task
async def approve_async(order: int):
    job = current_job()
    charge = await job.step("charge", lambda: order * 2)
    return [charge, await job.wait_for("approved", timeout=3600)]


@task
def gather():
    job = current_job()
    job.wait("cool-off", 86_400)
    note = "tests.queuedeck.tasks.shop.tasks.note"
    children = [{"name": note, "data": {"args": [text], "kwargs": {}}} for text in "ab"]
    return job.wait_for_children("notes", children)


@task
def reserve(is_step_inside: bool):
    job = current_job()
    if not is_step_inside:
        return job.step("reserve", transaction.atomic(lambda: "reserved"))
    with transaction.atomic():
        return job.step("reserve", lambda: "reserved")
