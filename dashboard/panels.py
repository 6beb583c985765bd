"""The JSON fields of a job or a scheduler, as the context of parts/json_card.html."""

from typing import Any

from queuedeck.services.queries.job_detail import JSON_LABELS, JobDetail
from queuedeck.services.queries.schedulers import SchedulerView


def job_panels(detail: JobDetail) -> list[dict[str, Any]]:
    """One for each JSON field that has something to show."""
    panels = []
    for name, label in JSON_LABELS.items():
        value = getattr(detail, name)
        text = value.text if value else detail.unreadable.get(name, "")
        shown_elsewhere = (name == "opts" and value) or (
            name == "progress_data" and detail.progress is not None
        )
        if name == "data" or name in detail.omitted or (text and not shown_elsewhere):
            flags = {"unreadable": name in detail.unreadable, "omitted": detail.omitted.get(name)}
            panels.append({"name": name, "label": label, "text": text, **flags})
    return panels


def scheduler_panels(view: SchedulerView) -> list[dict[str, Any]]:
    fields = (("data", "Job data", view.data), ("opts", "Job options", view.opts))
    return [
        {"name": name, "label": label, "text": value.text if value else "", "unreadable": not value}
        for name, label, value in fields
    ]
