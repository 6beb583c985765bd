"""One id for a request and for every job that it leads to, to find them together in the logs."""

import logging
import uuid
from contextlib import contextmanager
from contextvars import ContextVar

request_id = ContextVar("request_id", default="-")


@contextmanager
def using(value):
    token = request_id.set(value)
    try:
        yield
    finally:
        request_id.reset(token)


def for_requests(get_response):
    def middleware(request):
        with using(uuid.uuid4().hex):
            return get_response(request)

    return middleware


class ForJobs:
    def on_add(self, job):
        job.headers["request_id"] = request_id.get()

    def around(self, job):
        return using(job.headers.get("request_id", "-"))


class LogFilter(logging.Filter):
    def filter(self, record):
        record.request_id = request_id.get()
        return True
