"""Tasks that belong to a group."""

from uuid import UUID

from queuedeck.tasks import compat, job_options

task = compat.framework.task


@task
@job_options(group=lambda tenant, **_: tenant)
def sync(tenant: UUID | int | None, full: bool = False) -> None:
    pass


@task
@job_options(group="reports")
def report() -> None:
    pass
