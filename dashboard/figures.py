"""A chart's points, in the form that charts.js draws."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.http import HttpRequest

from queuecore.model.jsontext import dump_ascii
from queuedeck.auth.access import Caller
from queuedeck.dashboard.addresses import given, here
from queuedeck.dashboard.queue_status import drain_words
from queuedeck.services.queries.charts import PERIODS, Chart, Point, chart
from queuedeck.services.queries.job_types import JobTypeDetail, JobTypePoint
from queuedeck.templatetags.queuedeck_pages import count, fine_span

# A figure's title, its unit, and for each line: the field of Point, a label and a tone.
FIGURES = {
    "throughput": (
        "Jobs per minute",
        "",
        [("completed", "Completed", "completed"), ("failed", "Failed", "failed")],
    ),
    "backlog": ("Backlog", "", [("backlog", "Ready jobs", "waiting")]),
    "wait": ("Wait time", "ms", [("wait_p50", "p50", "active"), ("wait_p95", "p95", "delayed")]),
    "run": ("Run time", "ms", [("run_p50", "p50", "active"), ("run_p95", "p95", "delayed")]),
}
JOB_TYPE_FIGURES = {
    "throughput": ("Completed per minute", "", [("completed", "Completed", "completed")]),
    "failures": (
        "Failures per minute",
        "",
        [("failed", "Failed for good", "failed"), ("retried", "Retried", "delayed")],
    ),
    "wait": FIGURES["wait"],
    "run": FIGURES["run"],
}


def chart_context(request: HttpRequest, caller: Caller, queue: str | None) -> dict[str, Any]:
    """The context of parts/charts.html and parts/periods.html."""
    found = settled(chart(caller, queue, given(request, "period") or "hour"))
    return {
        "has_charts": True,
        "figures": [figure(found, name) for name in FIGURES],
        **period_context(request, found.period),
    }


def period_context(request: HttpRequest, period: str) -> dict[str, Any]:
    urls = [(name, here(request, period=name, cursor=None)) for name in PERIODS]
    return {"period": period, "periods": urls}


def job_type_figures(found: JobTypeDetail) -> list[dict[str, Any]]:
    *whole, last = found.points
    if found.period == "hour" and whole[-1].completed is not None:  # As in `settled`.
        last = replace(last, completed=None, failed=None, retried=None)
        found = replace(found, points=[*whole, last])
    return [_figure(found, name, *look) for name, look in JOB_TYPE_FIGURES.items()]


def settled(found: Chart) -> Chart:
    """Without the rates of a minute that is still being counted, which would seem to plunge."""
    if found.sampled_at is None:
        return found
    last_whole = found.sampled_at - timedelta(minutes=1)
    points = [
        point if point.time <= last_whole else replace(point, completed=None, failed=None)
        for point in found.points
    ]
    return replace(found, points=points)


def figure(found: Chart, name: str) -> dict[str, Any]:
    note = drain_words(found.drain) if name == "backlog" else ""
    return {**_figure(found, name, *FIGURES[name]), "note": note}


def _figure(
    found: Chart | JobTypeDetail,
    name: str,
    title: str,
    unit: str,
    fields: list[tuple[str, str, str]],
) -> dict[str, Any]:
    lines, peaks = [], []
    points: Sequence[Point | JobTypePoint] = found.points
    for field, label, tone in fields:
        values = [_short(getattr(point, field)) for point in points]
        lines.append({"label": label, "tone": tone, "values": values})
        if known := [value for value in values if value is not None]:
            peaks.append(f"{label} up to {(fine_span if unit else count)(max(known))}")
    plot = {
        "start": points[0].time.timestamp(),
        "step": found.step.total_seconds(),
        "unit": unit,
        "partial": [index for index, point in enumerate(points) if point.partial],
        "lines": lines,
    }
    return {
        "name": name,
        "title": title,
        "summary": ", ".join(peaks),
        "plot": dump_ascii(plot),
    }


def _short(value: float | None) -> float | None:
    if value is None:
        return None
    return round(value) if value >= 100 or value == int(value) else round(value, 2)
