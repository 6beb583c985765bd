import os
import signal
from decimal import Decimal

from queuedeck.tasks import compat, current_job, job_options

task = compat.framework.task
ran, broken = [], set()


@task
def price(cents: int) -> Decimal:
    ran.append(cents)
    if cents in broken:
        raise ValueError(f"No price for {cents}")
    return Decimal(cents) / 100


@task
async def times(amount: Decimal, factor: int = 2) -> Decimal:
    return amount * factor


@task
def total(amounts: list[Decimal]) -> Decimal:
    ran.append("total")
    return sum(amounts, Decimal(0))


@task
def undo(error: str, order: int):
    ran.append((error, order))


@task
def echo(value, label=""):
    return value


@task
def keep(value):
    ran.append(value)


@task
@job_options(group=lambda amount: f"tier-{amount}")
def place(amount: Decimal):
    job = current_job()
    return job.queue, job.priority, job.group


@task
@job_options(isolation="process")
def die():
    os.kill(os.getpid(), signal.SIGKILL)


@task
def headers():
    return current_job().headers


@task
@job_options(unique=True)
def log_in(user: str, password: str):
    raise PermissionError(f"{password} is wrong")
