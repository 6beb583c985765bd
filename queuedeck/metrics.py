"""`/metrics` for Prometheus. BullMQ's names are kept, so that its dashboards go on working."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from queuecore.errors import QueueError
from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.tokens import token_caller
from queuedeck.connections import connection_settings, get_queue
from queuedeck.database_errors import unavailable
from queuedeck.errors import error_body, http_status
from queuedeck.services.queries.queues import QueueView, list_queues
from queuedeck.services.queries.scope import require_first_scan

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

GAUGES: dict[str, tuple[str, Callable[[QueueView], float]]] = {
    "queuedeck_oldest_job_age_seconds": (
        "How long the oldest ready job has waited.",
        lambda queue: queue.oldest_ready_age.total_seconds() if queue.oldest_ready_age else 0,
    ),
    "queuedeck_expired_leases": (
        "Running jobs whose worker has stopped renewing their lease.",
        lambda queue: queue.expired_leases,
    ),
    "queuedeck_workers": ("Workers that would take a job.", lambda queue: queue.workers or 0),
    "queuedeck_queue_paused": ("1 if the queue is paused.", lambda queue: queue.paused),
}


class QueueCollector(Collector):
    """The metrics of the queues that one caller sees."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller

    def collect(self) -> Iterator[Metric]:
        found = list_queues(self.caller)
        require_first_scan()
        queues = found.items

        counts = GaugeMetricFamily(
            "bullmq_job_count", "Jobs in each state.", labels=["queue", "state"]
        )
        for queue in queues:
            for state, count in queue.counts.items():
                counts.add_metric([queue.name, state], count)
        yield counts

        for outcome in ("completed", "failed"):
            total = CounterMetricFamily(
                f"bullmq_job_{outcome}", f"Jobs that have {outcome}.", labels=["queue"]
            )
            for queue in queues:
                total.add_metric([queue.name], getattr(queue, f"{outcome}_total"))
            yield total

        for name, (meaning, read) in GAUGES.items():
            yield _gauge(name, meaning, "queue", {queue.name: read(queue) for queue in queues})

        blocked = GaugeMetricFamily(
            "queuedeck_queue_blocked",
            "1 for each reason why the queue's ready jobs are not starting.",
            labels=["queue", "reason"],
        )
        for queue in queues:
            for blocker in queue.blockers:
                blocked.add_metric([queue.name, blocker.code], 1)
        yield blocked

        health = {queue.name: _scheduler_health(queue) for queue in queues}
        for state, meaning in (
            ("overdue", "Schedulers whose run is over a minute late."),
            ("lost", "Schedulers that have lost their next run."),
        ):
            values = {name: tally[state] for name, tally in health.items()}
            yield _gauge(f"queuedeck_{state}_schedulers", meaning, "queue", values)

        up = {alias: alias not in found.problems for alias in connection_settings()}
        yield _gauge(
            "queuedeck_redis_up", "1 if the connection's queues were read.", "connection", up
        )


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _scheduler_health(queue: QueueView) -> Counter[str]:
    schedulers = get_queue(queue.name).all_job_schedulers() if queue.schedulers else []
    return Counter(scheduler.health for scheduler in schedulers)


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        caller = token_caller(request, "metrics") or Caller.of(request, "metrics")
        caller.require(Permission.VIEW)
        registry = CollectorRegistry()
        registry.register(QueueCollector(caller))
        return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE)
    except Exception as raised:
        error = unavailable(raised) or raised
        if not isinstance(error, QueueError):
            raise
        status = http_status(error)
        challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        return JsonResponse(error_body(error), status=status, headers=challenge)
