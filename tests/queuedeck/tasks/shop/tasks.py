import asyncio
import logging
import os
import threading
import time

from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.db import connection, transaction

from queuecore.worker import current_job
from queuedeck.jobs import get_queue
from queuedeck.tasks import compat, job_options

task = compat.framework.task
calls = []


class OutOfStock(Exception):
    pass


@task
def note(label, *, times=1):
    calls.append(label)
    return (label,) * times


@task
async def note_later(label):
    await asyncio.sleep(0)
    return label


@task(takes_context=True)
@job_options(attempts=3)
def flaky(context, failures):
    if context.attempt <= failures:
        raise OutOfStock(f"Attempt {context.attempt}\nValueError: not the class")
    return [context.attempt, context.task_result.id, context.task_result.status]


@task(takes_context=True)
def sign_in(context, user, password):
    calls.append(password)
    raise PermissionError(f"{user} with {password}")


@job_options(timeout=0.05)
@task
async def hang():
    await asyncio.sleep(60)


@task
def not_a_number():
    return float("nan")


@task
@job_options(result_ttl=0.001)
def forgettable():
    pass


@task
def chain():
    note.enqueue("chained")
    get_queue("parcels").add("ship", {"order": 7})


def session():
    """Which process ran this, and on PostgreSQL in which server session."""
    Group.objects.exists()
    if connection.vendor != "postgresql":
        return [os.getpid(), os.getpid()]
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return [os.getpid(), cursor.fetchone()[0]]


@task
def query(until_group=None):
    while until_group and not Group.objects.filter(name=until_group).exists():
        time.sleep(0.01)
    return session()


@task
async def query_async():
    return await Group.objects.acount()


@task
@job_options(isolation="process")
def query_isolated():
    return session()


@task
def query_and_wrap():
    try:
        return session()
    except Exception as error:
        raise OutOfStock from error


@task
def query_before_and_after(gate):
    current_job().update_progress(session()[1])
    while not os.path.exists(gate):
        time.sleep(0.01)
    return session()


@task
async def query_before_and_after_async(gate):
    return await sync_to_async(query_before_and_after.func)(gate)


@task
def spoil_session():
    """Returns the session as it found it."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_backend_pid(), current_setting('TimeZone'), current_setting('search_path'),"
            " (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')"
        )
        found = cursor.fetchone()
        cursor.execute("SET TIME ZONE 'Asia/Tokyo'; SET search_path TO tenant")
        cursor.execute("SELECT pg_advisory_lock(7); CREATE TEMPORARY TABLE scratch ()")
    return found


@task
def end_own_session():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")


@task
@transaction.atomic
def loop_in_a_transaction():
    Group.objects.create(name="uncommitted")
    current_job().update_progress(session()[1])
    while True:
        time.sleep(0.001)


three_threads = threading.Barrier(3, timeout=60)


@task
async def meet_in_a_thread():
    await Group.objects.acount()
    await sync_to_async(three_threads.wait)()
    return await sync_to_async(threading.get_ident)()


@task
@job_options(attempts=3)
def unstorable(kind):
    calls.append(kind)
    return {1, 2} if kind == "set" else float(kind)


@task
@job_options(capture_logs=True)
def chatter():
    logging.getLogger("shop").warning("from the %s", "shop")
    logging.getLogger("library").info("from a %s", "library")
    raise OutOfStock


def undeclared():
    calls.append("undeclared")
