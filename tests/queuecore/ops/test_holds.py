"""Holds and the rate limit share one key, and neither may loosen the other."""

import pytest

from queuecore import ops
from queuecore.ops.manage import limits
from tests.queuecore.ops.helpers import claim, fill, keys_of

HOUR = 3600


def minutes_left(queue):
    return round(queue.get_rate_limit_ttl() / 60_000)


def test_a_handler_lengthens_a_hold_and_never_shortens_it(queue):
    queue.rate_limit(HOUR)
    ops.run(queue, limits.extend_hold, 1)
    assert minutes_left(queue) == 60
    ops.run(queue, limits.extend_hold, 2 * HOUR)
    assert minutes_left(queue) == 120


def test_an_operator_can_shorten_a_hold_and_workers_hear_of_it(queue, raw):
    queue.add("x")
    queue.rate_limit(HOUR)
    raw.delete(ops.ref(queue).key("marker"))
    queue.rate_limit(600)
    assert minutes_left(queue) == 10
    assert raw.exists(ops.ref(queue).key("marker"))


def test_a_handler_does_not_shorten_the_wait_for_a_used_up_window(queue):
    fill(queue, 3)
    queue.set_global_rate_limit(1, HOUR)
    claim(queue)
    ops.run(queue, limits.extend_hold, 1)
    assert minutes_left(queue) == 60


@pytest.mark.parametrize("hold", [limits.extend_hold, limits.rate_limit])
def test_the_window_is_still_open_after_a_short_hold(queue, raw, hold):
    fill(queue, 10)
    queue.set_global_rate_limit(3, HOUR)
    claim(queue, 2)
    ops.run(queue, hold, 600)
    assert claim(queue) == []
    raw.delete(ops.ref(queue).key("limiter"))  # As if the hold had run out.
    assert len(claim(queue, 10)) == 1
    assert minutes_left(queue) == 60


def test_lifting_ends_the_hold_and_the_window(queue):
    fill(queue, 10)
    queue.set_global_rate_limit(3, HOUR)
    claim(queue, 2)
    queue.rate_limit(600)
    assert [queue.remove_rate_limit_key() for _ in range(2)] == [1, 0]
    assert len(claim(queue, 10)) == 3


@pytest.mark.parametrize(
    ("most", "duration", "starts", "minutes"),
    [(5, 60, 5, 1), (5, HOUR, 4, 50), (1, 1800, 0, 20), (1, 2 * HOUR, 0, 110)],
)
def test_a_changed_rate_limit_applies_to_the_open_window(
    queue, raw, most, duration, starts, minutes
):
    fill(queue, 10)
    queue.set_global_rate_limit(1, HOUR)
    claim(queue)
    raw.expire(ops.ref(queue).key("limiter"), HOUR - 600)  # As if ten minutes had passed.
    queue.set_global_rate_limit(most, duration)
    assert len(claim(queue, 10)) == starts
    assert minutes_left(queue) == minutes


def test_a_changed_rate_limit_leaves_a_hold_alone(queue):
    queue.rate_limit(HOUR)
    queue.set_global_rate_limit(5, 1)
    assert minutes_left(queue) == 60


def test_obliterate_removes_a_held_window(queue, raw):
    fill(queue, 2)
    queue.set_global_rate_limit(3, HOUR)
    claim(queue)
    queue.rate_limit(600)
    queue.obliterate(force=True)
    assert keys_of(raw, queue) == set()
