"""`/metrics` for Prometheus. BullMQ's names are kept, so that its dashboards go on working."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from queuecore import ops
from queuecore.errors import QueueError
from queuecore.model.attempt_stats import OUTCOMES
from queuecore.model.names import escape_surrogates
from queuecore.ops.schedulers.surveying import count_by_health
from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.tokens import token_caller
from queuedeck.connections import connection_settings, get_queue
from queuedeck.database_errors import unavailable
from queuedeck.errors import error_body, http_status
from queuedeck.services.queries.job_types import attempt_totals
from queuedeck.services.queries.queues import QueueView, list_queues
from queuedeck.services.queries.scope import require_first_scan
from queuedeck.services.queries.workers import list_workers

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BUCKETS = (0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0)  # Seconds.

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

        yield _slots(self.caller, queues)
        yield from _attempts(self.caller)

        up = {alias: alias not in found.problems for alias in connection_settings()}
        yield _gauge(
            "queuedeck_redis_up", "1 if the connection's queues were read.", "connection", up
        )


def _slots(caller: Caller, queues: list[QueueView]) -> Metric:
    busy, free = Counter[str](), Counter[str]()
    for worker in list_workers(caller).items:
        running = worker.running if worker.running_in_all is None else worker.running_in_all
        for load in worker.loads:
            busy[load.queue] += load.running
            if worker.state in ("running", "unwell") and load.can_work:
                room = load.concurrency - load.running
                in_process = worker.max_concurrency - running if worker.max_concurrency else room
                free[load.queue] += max(min(room, in_process), 0)
    meaning = "The slots of Queuedeck's workers that run a job, and those that could take one."
    slots = GaugeMetricFamily("queuedeck_slots", meaning, labels=["queue", "state"])
    for queue in queues:
        slots.add_metric([queue.name, "busy"], busy[queue.name])
        slots.add_metric([queue.name, "free"], free[queue.name])
    return slots


def _attempts(caller: Caller) -> list[Metric]:
    labels = ["queue", "name"]
    attempts = CounterMetricFamily(
        "queuedeck_attempts", "Attempts that have ended.", labels=[*labels, "outcome"]
    )
    runs = HistogramMetricFamily("queuedeck_run_seconds", "How long attempts ran.", labels=labels)
    waits = HistogramMetricFamily(
        "queuedeck_wait_seconds", "How long jobs were ready before they ran.", labels=labels
    )
    limits_ms = [seconds * 1000 for seconds in BUCKETS]
    edges = [*map(str, BUCKETS), "+Inf"]
    for queue, names in attempt_totals(caller):
        for name, stats in names.items():
            key = [queue, escape_surrogates(name)]
            for outcome in OUTCOMES:
                attempts.add_metric([*key, outcome], getattr(stats, outcome))
            for family, times, ms in (
                (runs, stats.runs, stats.run_ms),
                (waits, stats.waits, stats.wait_ms),
            ):
                buckets = zip(edges, times.counts_up_to(limits_ms), strict=True)
                family.add_metric(key, list(buckets), ms / 1000)
    return [attempts, runs, waits]


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _scheduler_health(queue: QueueView) -> Counter[str]:
    return ops.run(get_queue(queue.name), count_by_health, queue.schedulers)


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
