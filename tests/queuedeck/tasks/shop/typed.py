"""Tasks with annotations, written as text as many projects write them."""

from __future__ import annotations

import enum
import functools
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING
from uuid import UUID

import pydantic
from django.db import transaction

from queuecore.worker import current_job
from queuedeck.tasks import compat, job_options

if TYPE_CHECKING:
    from django.http import HttpRequest

task = compat.framework.task
received = []


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass(eq=False)
class Line:
    price: Decimal
    size: Size = Size.SMALL
    tags: set[str] = field(default_factory=set)


@dataclass(eq=False)
class GiftLine(Line):
    message: str = ""


class Address(pydantic.BaseModel, strict=True):
    post_code: str = pydantic.Field(alias="postCode")
    since: datetime


@task
def total(order_id: UUID, lines: list[Line], at: datetime = None, note: HttpRequest = 0) -> Decimal:
    received.append((order_id, lines, at, note))
    return sum(line.price for line in lines)


@task(takes_context=True)
async def spread(context, *sizes: Size, **addresses: Address) -> list[Size]:
    received.append(addresses)
    return list(sizes)


@task
def mislabelled(count: int) -> datetime:
    return count


@task
@transaction.atomic
def add(a, b):
    return a + b


def with_client(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, client="injected", **kwargs)

    return wrapper


@task
@with_client
def fetch(order_id: UUID, client):
    return [order_id.version, client]


@task
@job_options(unique=True)
def index(order_id: UUID, tags: frozenset[str] = frozenset(), deep=False):
    pass


@task
@job_options(unique=lambda order_id: order_id)
def sync(order_id, reason=""):
    return reason


@task
@job_options(aliases=["billing.tasks.old_charge"], retry_on=[OSError], expires=300)
def charge(order_id: UUID) -> UUID:
    if not order_id.int:
        raise KeyError(order_id)
    return order_id


@task
async def report(depth):
    inner = (await report.aenqueue(depth - 1)).return_value if depth else []
    job = current_job()
    await job.update_progress(50)
    job.log("Half way")
    return [inner, job.name.rpartition(".")[2], *job.data["args"], job.progress]
