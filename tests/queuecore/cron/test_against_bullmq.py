"""Generated patterns, asked of our search and of the parser that BullMQ 6 uses."""

import random
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from queuecore.cron import Cron
from queuecore.cron.fields import SHORTHANDS
from queuecore.errors import InvalidInput

HOUR = 3_600_000
AFTER = 1767225600000
UTC = ZoneInfo("UTC")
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
    """The two faults that docs/reference/cron.md lists."""
    repeats_a_run = theirs < ours and datetime.fromtimestamp(theirs / 1000, zone).fold == 1
    # Our run is a skipped time, moved past the jump; the parser leaves it out.
    before_jump = offset(ours - HOUR, zone)
    moved = before_jump < offset(ours, zone)
    wall = ours + before_jump
    drops_a_run = theirs > ours and moved and cron.next_after(wall - 1, UTC) == wall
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
        cron, theirs = Cron(case["pattern"], stored=True), answer["times"]
        asked = [case["after"], *theirs[:-1]]
        ours = [cron.next_after(after, zone) for after in asked]
        agreed += ours == theirs
        for times in zip(asked, ours, theirs, strict=True):
            if times[1] != times[2] and not parser_is_wrong(cron, zone, *times):
                shown = [str(datetime.fromtimestamp(ms / 1000, zone)) for ms in times]
                unexplained.append((case["pattern"], *shown))
    assert unexplained == []
    assert agreed >= 0.9 * CASES_PER_ZONE


def test_what_node_stores_means_the_same_to_us(node_process):
    rng = random.Random(1)
    pieces = [*"*?0157L,,--//#", "12", "31", "59", "60", "feb", "FRI", "sun", "W", "l"]

    def pattern():
        fields = [rng.choice(["*", "*", "2"]) for _ in range(rng.choice((5, 6)))]
        odd = "".join(rng.choices(pieces, k=rng.choice((1, 2, 3, 3, 3, 5))))
        fields[rng.randrange(len(fields))] = odd
        return " ".join(fields)

    cases = [{"pattern": pattern(), "tz": "UTC", "after": AFTER, "count": 1} for _ in range(6000)]
    different, accepted = [], 0
    for case, answer in zip(cases, node_process.call("cron", cases=cases), strict=True):
        if "error" not in answer:
            accepted += 1
            ours = [Cron(case["pattern"], stored=True).next_after(AFTER, UTC)]
            if ours != answer["times"]:
                different.append((case["pattern"], ours, answer))
    assert different == []
    assert accepted > 400


@pytest.mark.parametrize("package", ["bullmq", "bullmq5"])
def test_what_we_store_runs_at_the_same_times_on_node(peer_processes, package):
    rng = random.Random(2)
    values = [*"*?0157LH", "12", "28", "59", "feb", "November", "FRI", "sun", "Monday", "thurs"]
    forms = ["{}", "{}", "{}-{}", "{}-{}", "{},{}", "{}/{}", "{}-{}/2", "{}#2", "{}L", "H(1-5),{}"]

    def pattern():
        fields = [rng.choice(["*", "*", "2", "3"]) for _ in range(rng.choice((5, 6)))]
        for place in (rng.randrange(len(fields)), rng.choice((-1, -2, -3))):
            fields[place] = rng.choice(forms).format(*rng.choices(values, k=2))
        return " ".join(fields)

    typed = [*SHORTHANDS, *map(str.upper, SHORTHANDS), "0 9 1-31 * mon", "0 9 5 * mon-sun"]
    typed += ["0 9 */1 * 1", "0 9 5 * 0-6", "0 9 5 * 1-7", "0 9 1-30 4 1", "0 9 1-29 2 1"]
    typed += ["0 9 31 2 sun", "0 9 31,L 2 *", "0 9 1-29,L 2 1", "0 9 1-30,L * 1"]
    crons = []
    for text in [*typed, *(pattern() for _ in range(5000))]:
        with suppress(InvalidInput):
            crons.append(Cron(text, seed=text))
    cases = [{"pattern": cron.pattern, "tz": "UTC", "after": AFTER, "count": 3} for cron in crons]
    different = []
    for cron, answer in zip(crons, peer_processes(package).call("cron", cases=cases), strict=True):
        ours = [AFTER]
        for _ in range(3):
            ours.append(cron.next_after(ours[-1], UTC))
        if ours[1:] != answer["times"]:
            different.append((cron.pattern, ours[1:], answer))
    assert different == []
    assert len(crons) > 300
