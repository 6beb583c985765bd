"""The charts, as a browser draws them."""

import json
import time

import pytest
from playwright.sync_api import expect

from queuedeck.models.samples import Sample, SampleMark
from queuedeck.services.charts.points import PERIODS

PAINTED = """canvas => canvas.getContext("2d")
    .getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"""


@pytest.fixture
def sampled(deck, queue):
    """120 jobs a minute in each period, and 20 in the first ten seconds of the open bucket."""
    queue.add("job")

    def store(period):
        step = PERIODS[period].step
        start = PERIODS[period].start_of(int(time.time() * 1000))
        SampleMark.objects.create(
            queue="jobs", time=(start + 10) * 1000, mark="{}", backlogs=[[start * 1000, 1]]
        )
        for back, seconds in ((4, step), (2, step), (1, step), (0, 10)):
            Sample.objects.create(
                queue="jobs",
                step=step,
                start=start - back * step,
                completed=2 * seconds,
                completed_ms=seconds * 1000,
                backlog=7 + back,
            )

    return store


@pytest.mark.parametrize("period", PERIODS)
def test_a_chart_has_gaps_for_the_unknown_and_does_not_plunge_at_its_end(console, sampled, period):
    sampled(period)
    console.goto(f"/queues/jobs?period={period}")
    plot = console.locator("#plot-throughput")
    expect(plot.locator(".u-legend tr", has_text="Completed")).to_contain_text("120")
    expect(plot.locator(".u-legend tr", has_text="Failed")).to_contain_text("unknown")
    assert plot.locator("canvas").evaluate(PAINTED)
    values = json.loads(plot.get_attribute("data-plot"))["lines"][0]["values"]
    assert values[values.index(120) :][:5] == [120, None, 120, 120, None]

    # A backlog is a level, so its newest value stands.
    expect(console.locator("#plot-backlog tr", has_text="Ready jobs")).to_have_text("Ready jobs7")
    expect(console.locator("#charts section", has_text="Run time")).to_contain_text("Nothing is")
