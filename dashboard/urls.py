from django.urls import path

import queuedeck.urlnames  # noqa: F401  Registers the converter that the routes below use.
from queuedeck.dashboard.views import (
    acting,
    finding,
    job,
    job_list,
    job_types,
    memory,
    monitoring,
    overview,
    queue,
    records,
    schedulers,
)

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("jobs", job_list.jobs, name="jobs"),
    path("jobs/export", job_list.export, name="export"),
    path("failures", monitoring.failures, name="failures"),
    path("leases", monitoring.leases, name="leases"),
    path("schedulers", schedulers.schedulers, name="schedulers"),
    path("workers", monitoring.workers, name="workers"),
    path("workers/<qname:worker_id>", monitoring.worker, name="worker"),
    path("charts", queue.charts, name="charts"),
    path("job-types", job_types.job_types, name="job_types"),
    path("memory", memory.memory, name="memory"),
    path("audit", records.audit, name="audit"),
    path("operations", records.operations, name="operations"),
    path("operations/<int:operation_id>", records.operation, name="operation"),
    path("tokens", records.tokens, name="tokens"),
    path("queues/<qname:queue>", queue.queue, name="queue"),
    path("queues/<qname:queue>/jobs/<qname:job_id>", job.job, name="job"),
    path("queues/<qname:queue>/job-types/<qname:name>", job_types.job_type, name="job_type"),
    path(
        "queues/<qname:queue>/schedulers/<qname:scheduler_id>",
        schedulers.scheduler,
        name="scheduler",
    ),
    # An action with no queue, or no target, has "~" in its place.
    path("actions/<slug:name>/<qname:queue>/<qname:target>", acting.act, name="action"),
    path("jump", finding.jump, name="jump"),
    path("shortcuts", finding.shortcuts, name="shortcuts"),
    path("search-help", finding.search_help, name="search_help"),
    path("reading", finding.reading, name="reading"),
    path("time-zone", finding.zone, name="zone"),
]
