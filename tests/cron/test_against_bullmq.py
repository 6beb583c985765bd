"""Generated patterns, asked of our search and of the parser that BullMQ 6 uses."""

import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from queuecore.cron import Cron
from queuecore.errors import InvalidInput

HOUR = 3_600_000
# Both hemispheres, a change at midnight (Santiago), and a half-hour offset (St John's).
ZONES = ["America/New_York", "Europe/London", "Australia/Sydney", "America/Santiago"]
ZONES += ["America/St_Johns"]
CASES_PER_ZONE = 600


def offset(ms, zone):
    return int(datetime.fromtimestamp(ms / 1000, zone).utcoffset().total_seconds() * 1000)


def clock_changes(zone):
    """The instants of 2023 and 2024 at which the offset changes. All tz databases agree on them."""
    hours = range(1672531200000, 1735689600000, HOUR)
    return [ms for ms in hours if offset(ms, zone) != offset(ms - HOUR, zone)]


def random_field(rng, low, high, likely=()):
    def value():
        return rng.choice(likely) if likely and rng.random() < 0.7 else rng.randint(low, high)

    first, last = sorted((value(), value()))
    step = rng.randint(1, max(2, high // 2))
    listed = ",".join(map(str, {value() for _ in range(3)}))
    forms = ["*", f"*/{step}", f"{first}/{step}", f"{first}-{last}", f"{first}-{last}/{step}"]
    return rng.choice([*forms, listed, listed, str(first), str(last)])


def random_pattern(rng):
    days = [random_field(rng, 1, 28), "L", "1,L", "29", "?"]
    weekday = rng.randint(0, 7)
    weekdays = [random_field(rng, 0, 6), f"{weekday}L", f"{weekday}#{rng.randint(1, 4)}"]
    fields = [
        random_field(rng, 0, 59),
        random_field(rng, 0, 23, likely=(23, 0, 1, 2, 3)),
        rng.choice(days) if rng.random() < 0.2 else "*",
        rng.choice([random_field(rng, 1, 12), "MAR-nov"]) if rng.random() < 0.1 else "*",
        rng.choice([*weekdays, "sun", "5-7"]) if rng.random() < 0.25 else "*",
    ]
    return " ".join([random_field(rng, 0, 59)] * (rng.random() < 0.15) + fields)


def parser_is_wrong(cron, zone, after, ours, theirs):
    """The two faults that docs/schedules.md lists."""
    repeats_a_run = theirs < ours and datetime.fromtimestamp(theirs / 1000, zone).fold == 1
    # Our run is a skipped time, moved past the jump; the parser leaves it out.
    before_jump = offset(ours - HOUR, zone)
    moved = before_jump < offset(ours, zone)
    wall = ours + before_jump
    drops_a_run = theirs > ours and moved and cron.next_after(wall - 1, ZoneInfo("UTC")) == wall
    return (repeats_a_run and after >= theirs - HOUR) or (drops_a_run and after >= ours - HOUR)


@pytest.mark.parametrize("name", ZONES)
def test_next_runs_agree_around_clock_changes(node_process, name):
    rng, zone = random.Random(name), ZoneInfo(name)
    changes = clock_changes(zone)
    assert len(changes) == 4
    cases = [
        {
            "pattern": random_pattern(rng),
            "tz": name,
            "after": rng.choice(changes) + int(rng.uniform(-1, 0.4) * rng.choice((3, 30)) * HOUR),
            "count": 3,
        }
        for _ in range(CASES_PER_ZONE)
    ]
    agreed, unexplained = 0, []
    for case, answer in zip(cases, node_process.call("cron", cases=cases), strict=True):
        assert "error" not in answer, case
        cron, theirs = Cron(case["pattern"]), answer["times"]
        asked = [case["after"], *theirs[:-1]]
        ours = [cron.next_after(after, zone) for after in asked]
        agreed += ours == theirs
        for times in zip(asked, ours, theirs, strict=True):
            if times[1] != times[2] and not parser_is_wrong(cron, zone, *times):
                shown = [str(datetime.fromtimestamp(ms / 1000, zone)) for ms in times]
                unexplained.append((case["pattern"], *shown))
    assert unexplained == []
    assert agreed >= 0.9 * CASES_PER_ZONE


def test_same_patterns_are_accepted_and_mean_the_same(node_process):
    """What we store, a Node worker has to continue."""
    rng = random.Random(1)
    pieces = [*"*?0157L,,--//#", "12", "31", "59", "60", "feb", "FRI", "sun", "W", "l"]

    def pattern():
        fields = [rng.choice(["*", "*", "2"]) for _ in range(rng.choice((5, 6)))]
        odd = "".join(rng.choices(pieces, k=rng.choice((1, 2, 3, 3, 3, 5))))
        fields[rng.randrange(len(fields))] = odd
        return " ".join(fields)

    after = 1767225600000
    cases = [{"pattern": pattern(), "tz": "UTC", "after": after, "count": 1} for _ in range(6000)]
    different, accepted = [], 0
    for case, answer in zip(cases, node_process.call("cron", cases=cases), strict=True):
        try:
            ours = [Cron(case["pattern"]).next_after(after, ZoneInfo("UTC"))]
        except InvalidInput:
            ours = []
        accepted += len(ours)
        if ours != answer["times"]:
            different.append((case["pattern"], ours, answer))
    assert different == []
    assert accepted > 400
