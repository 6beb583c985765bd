"""The bound on the site's calls to one Redis. test_under_strain.py has it in the real server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from queuecore import ops
from queuecore.errors import RedisUnavailable
from queuedeck.site import redis_slots
from queuedeck.site.redis_slots import MAX_CALLS, RedisSlots


def take_all(stack, slots, address):
    for _ in range(MAX_CALLS):
        stack.enter_context(slots(address))


def test_calls_beyond_the_bound_wait_their_turn_while_redis_answers(queue, monkeypatch):
    monkeypatch.setattr(redis_slots, "MAX_SILENCE_SECONDS", 60)
    with ThreadPoolExecutor(16, "web", ops.current_gate.set, (RedisSlots(),)) as threads:
        added = list(threads.map(queue.add, ["job"] * 200))
    assert len({job.id for job in added}) == queue.counts()["waiting"] == 200


def test_a_refused_add_has_not_run_and_other_threads_are_not_bound(queue, monkeypatch):
    monkeypatch.setattr(redis_slots, "MAX_SILENCE_SECONDS", 0.01)
    slots = RedisSlots()
    with ThreadPoolExecutor(1, "web", ops.current_gate.set, (slots,)) as web, ExitStack() as stack:
        take_all(stack, slots, str(ops.client(queue).address))
        with pytest.raises(RedisUnavailable, match="no reply") as refusal:
            web.submit(queue.add, "refused").result()
        assert not refusal.value.may_have_run
        queue.add("added")
        stack.close()
        web.submit(queue.add, "added").result()
    assert [job.name for job in queue.get_jobs("waiting")] == ["added"] * 2


def test_silence_outlasts_calls_that_fail_and_concerns_one_redis(monkeypatch):
    slots, now = RedisSlots(), [100.0]
    monkeypatch.setattr(redis_slots, "monotonic", lambda: now[0])
    with suppress(RedisUnavailable), slots("down"):
        now[0] += 3
        raise RedisUnavailable("It is down.")
    with ExitStack() as stack:
        take_all(stack, slots, "down")
        take_all(stack, slots, "up")
        with pytest.raises(RedisUnavailable, match="no reply for 3 seconds"):
            stack.enter_context(slots("down"))
