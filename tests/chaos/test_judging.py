"""What the checkers of failovers and of the soak excuse, and what they do not."""

from collections import defaultdict

import pytest

from tests.chaos.checker import Evidence, cancelled_for_good, fenced
from tests.chaos.failovers import without_undone
from tests.chaos.snapshot import Stored
from tests.chaos.soak.growth import judge


@pytest.mark.parametrize(("at", "is_excused"), [(90, False), (150, True), (210, False)])
def test_a_failover_excuses_only_what_redis_took_without_its_replica(at, is_excused):
    job = {"queue": "main", "id": "1", "run": 1}
    cancel = {"action": "cancel", "queue": "main", "ids": ["1"], "outcome": "done"}
    ledger = defaultdict(
        list,
        unreplicated=[{"since": 100, "at": 200}],
        started=[{**job, "claimed": time, "at": time} for time in (at, 900)],
        acted=[{**cancel, "began": at, "at": at}],
    )
    jobs = {("main", "1"): Stored(["completed"], "key", 1, 1, "run 1")}
    evidence = without_undone(Evidence(ledger, jobs))
    for check in (fenced, cancelled_for_good):
        assert any(check(evidence)) != is_excused


def test_a_soak_fails_on_growth_that_no_retention_explains():
    samples = [
        {
            "KiB of warming": 1000 * min(minute, 10),
            "KiB of leaking": 300 * minute,
            "rows of queuedeck_operation": minute,
            "rows of queuedeck_outboxentry": minute,
        }
        for minute in range(30)
    ]
    grown = [one.name for one in judge(samples, 30) if not one.is_explained]
    assert grown == ["KiB of leaking", "rows of queuedeck_outboxentry"]
