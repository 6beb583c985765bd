"""No point of a chart is above the busiest minute that it covers."""

import random
from collections import Counter

import pytest

from queuecore.activity import Mark, Span, observe
from queuedeck.charts import store
from queuedeck.charts.points import add_up, point_of
from queuedeck.models.samples import Sample
from tests.console.helpers import now_ms
from tests.core.helpers import fill, finish_all
from tests.support import wait_until


def sample_of(name, finishes, known_from, sampled):
    """Times are seconds into a bucket of 15 minutes."""
    count = sum(known_from <= time < sampled for time in finishes)
    known_ms = (sampled - known_from) * 1000
    return Sample(queue=name, step=900, start=0, completed=count, completed_ms=known_ms)


def test_an_open_point_is_not_scaled_up():
    bursts = [1] * 300 + [61] * 300
    assert point_of(0, sample_of("a", bursts, 0, 114), 114_000).completed == 300


def test_a_new_queue_is_not_counted_for_the_time_before_it():
    old, new = [60 * n for n in range(10)] * 300, [60 * n for n in range(10, 15)] * 300
    samples = [sample_of("old", old, 0, 900), sample_of("new", new, 600, 900)]
    total = add_up(samples, {"old": 900_000, "new": 900_000})
    assert (
        point_of(0, total, 900_000).completed == point_of(0, samples[1], 900_000).completed == 300
    )


@pytest.mark.django_db
@pytest.mark.parametrize(("known", "rate"), [(40, 300), (20, None)])
def test_gaps_inside_a_point_do_not_raise_it(known, rate):
    """Each minute has a burst of 300, and then a time that no source covers."""
    for minute in range(0, 360_000, 60_000):
        edge, end = minute + known * 1000, minute + 60_000
        for span in (Span(minute, edge, {"completed": 300, "failed": 0}), Span(edge, end)):
            store.record([store.Look("a", span.end, [span], Mark(0, {}, {}), 0, [])])
    sample = Sample.objects.get(step=900)
    assert point_of(0, sample, 360_000).completed == rate
    assert point_of(0, add_up([sample], {"a": 360_000}), 360_000).completed == rate


@pytest.mark.parametrize("seed", range(40))
def test_no_rate_is_above_the_busiest_minute(seed):
    chance = random.Random(seed)
    sampled, samples, minutes = chance.randrange(61, 901), [], Counter()
    for name in "abc"[: chance.randint(1, 3)]:
        born = chance.randrange(sampled - 60)
        second = chance.randrange(60)
        finishes = [time for time in range(born, sampled) if time % 60 == second] * 100
        minutes.update(time // 60 for time in finishes)
        samples.append(sample_of(name, finishes, born, sampled))
        assert 0 < point_of(0, samples[-1], sampled * 1000).completed <= 100
    total = add_up(samples, dict.fromkeys("abc", sampled * 1000))
    assert point_of(0, total, sampled * 1000).completed <= max(minutes.values())


def test_jobs_that_finish_during_a_look_count_once_and_in_the_next(queue):
    def look(edges, mark=None):
        spans, mark = queue.run(observe(queue, edges, {"completed": 0, "failed": 0}, mark))
        return sum(span.counts["completed"] or 0 for span in spans), mark

    fill(queue, 5)
    filled = now_ms()
    edge = wait_until(lambda: (now := now_ms()) > filled and now)
    finish_all(queue)
    early, mark = look([edge - 1000, edge])
    assert (early, look([edge, now_ms() + 1], mark)[0]) == (0, 5)
