"""A soak's middleware. It is apart from the tasks, because the site loads it too."""

from contextlib import contextmanager

from opentelemetry.sdk.trace import TracerProvider

from queuecore.otel import Tracing

tracing = Tracing(TracerProvider())


class Tenancy:
    def on_add(self, job):
        job.headers["tenant"] = "acme"

    @contextmanager
    def around(self, job):
        yield

    def on_end(self, job): ...
