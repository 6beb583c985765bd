from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore.cron import Cron
from queuecore.errors import InvalidInput, LimitExceeded

UTC = ZoneInfo("UTC")


def runs(cron, after, zone="UTC", count=3):
    cron, zone = Cron(cron) if isinstance(cron, str) else cron, ZoneInfo(zone)
    ms, found = int(datetime.fromisoformat(after).timestamp() * 1000), []
    for _ in range(count):
        ms = cron.next_after(ms, zone)
        found.append(datetime.fromtimestamp(ms / 1000, zone).isoformat(" ", "minutes"))
    return found


def test_midnight_after_a_short_day():
    found = runs("0 0 * * *", "2017-03-26 00:00+01:00", "Europe/Warsaw", 1)
    assert found == ["2017-03-27 00:00+02:00"]


def test_hourly_pattern_runs_in_both_passes_of_a_repeated_hour():
    assert runs("0 * * * *", "2026-11-01 07:30Z", "America/Los_Angeles") == [
        "2026-11-01 01:00-07:00",
        "2026-11-01 01:00-08:00",
        "2026-11-01 02:00-08:00",
    ]


def test_fixed_time_runs_once_in_a_repeated_hour():
    found = runs("30 1 * * *", "2026-11-01 07:00Z", "America/Los_Angeles", 2)
    assert found == ["2026-11-01 01:30-07:00", "2026-11-02 01:30-08:00"]


def test_run_claimed_in_the_second_pass_is_not_repeated():
    found = runs("30 1 * * *", "2026-11-01 01:10-08:00", "America/Los_Angeles", 1)
    assert found == ["2026-11-02 01:30-08:00"]


@pytest.mark.parametrize("asked", ["2026-03-08 01:00-05:00", "2026-03-08 03:10-04:00"])
def test_skipped_time_runs_after_the_jump_whenever_it_is_asked_for(asked):
    found = runs("30 2 * * *", asked, "America/New_York", 2)
    assert found == ["2026-03-08 03:30-04:00", "2026-03-09 02:30-04:00"]


def test_half_hour_changes():
    zone = "Australia/Lord_Howe"
    assert runs("20,40 2 * * *", "2026-10-04 00:00+10:30", zone) == [
        "2026-10-04 02:40+11:00",
        "2026-10-04 02:50+11:00",
        "2026-10-05 02:20+11:00",
    ]
    assert runs("0 9 * * *", "2026-04-04 09:00+11:00", zone, 1) == ["2026-04-05 09:00+10:30"]


def test_range_of_one_value_is_that_value():
    found = runs("0 9-9 * * *", "2026-01-01 00:00Z", count=2)
    assert found == ["2026-01-01 09:00+00:00", "2026-01-02 09:00+00:00"]


def test_rarest_pattern_is_found():
    assert runs("0 0 * 2 1#5", "2072-03-01 00:00Z", count=1) == ["2112-02-29 00:00+00:00"]


@pytest.mark.parametrize(
    ("pattern", "after", "days"),
    [
        ("0 0 */15 * *", "2020-02-18", ["2020-03-01", "2020-03-16", "2020-03-31"]),
        ("0 0 29 2 *", "2016-02-29", ["2020-02-29", "2024-02-29", "2028-02-29"]),
        ("0 0 L * *", "2015-09-30", ["2015-10-31", "2015-11-30", "2015-12-31"]),
        ("0 0 31,L * 5L", "2025-01-30", ["2025-01-31", "2025-02-28", "2025-03-28"]),
        ("0 0 1 * 1#2", "2026-01-01", ["2026-01-12", "2026-02-01", "2026-02-09"]),
        ("0 0 * * 1/2", "2026-01-01", ["2026-01-02", "2026-01-04", "2026-01-05"]),
    ],
)
def test_days_at_the_ends_of_months_and_under_several_rules(pattern, after, days):
    found = runs(Cron(pattern, stored=True), f"{after} 00:00Z")
    assert [run[:10] for run in found] == days


def test_next_run_is_strictly_later():
    cron = Cron("@secondly")
    assert [cron.next_after(ms, UTC) for ms in (999, 1000, 1001)] == [1000, 2000, 2000]


@pytest.mark.parametrize("ms", [253402300799000, 253399622400000, 10**30])
def test_calendar_ends(ms):
    assert Cron("@yearly").next_after(ms, UTC) is None


def test_hashed_value_is_steady_for_one_scheduler_and_differs_between_them():
    def times(seed):
        found = runs(Cron("H H(1-5) * * *", seed=seed), "2026-01-01 00:00Z", count=5)
        assert [run[8:10] for run in found] == ["01", "02", "03", "04", "05"]
        return {run[11:16] for run in found}

    chosen = [times(f"report-{number}") for number in range(20)]
    assert all(len(one) == 1 and "01:00" <= min(one) < "06:00" for one in chosen)
    assert len(set().union(*chosen)) > 10


@pytest.mark.parametrize(
    ("slip", "meaning"),
    [
        ("9 * * 1", "* 9 * * 1"),
        ("1,1 * * * *", "1 * * * *"),
        ("*/90 * * * *", "0 * * * *"),
        ("0 12 * * ? *", "12 * * * *"),
    ],
)
def test_slips_pass_only_in_a_stored_pattern(slip, meaning):
    start = "2026-01-01 00:00Z"
    assert runs(Cron(slip, stored=True), start) == runs(meaning, start)
    with pytest.raises(InvalidInput):
        Cron(slip)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (" 0\t9  * * *\r\n", "0 9 * * *"),
        (" @daily ", "@daily"),
        ("@DAILY", "@daily"),
        ("@midnight", "0 0 * * *"),
        ("@weekdays", "0 0 * * 1-5"),
        ("*/60 */24 * MAR MON-THU", "*/60 */24 * MAR MON-THU"),
        ("0 0 12 * * ?", "0 0 12 * * ?"),
        ("0 9 * * mon-sun", "0 9 * * *"),
        ("0 9 * * sat-sun", "0 9 * * 0,6"),
        ("0 9 * * Fri-Mon", "0 9 * * 0-1,5-6"),
        ("0 9 * * Monday", "0 9 * * 1"),
        ("0 9 * * tues,Thurs", "0 9 * * 2,4"),
        ("0 9 * * Monday#2", "0 9 * * 1#2"),
        ("0 9 * * fridayL", "0 9 * * 5L"),
        ("0 9 1 November-feb *", "0 9 1 1-2,11-12 *"),
        ("0 9 1-31 * mon", "0 9 * * *"),
        ("H(7-7) 9 * * *", "7 9 * * *"),
    ],
)
def test_what_is_stored(typed, stored):
    assert Cron(typed).pattern == stored
    assert Cron(typed).has_times_of(Cron(stored))


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("", "has 0"),
        ("0 9 * *", "has 4"),
        ("0 0 9 * * * 2030", "has 7 .there is no year field"),
        ("@reboot", "@daily"),
        ("0 12 * * ? *", r"AWS's form.* it is '0 12 \* \* \*'"),
        ("0/15 * * * ? *", r"AWS's form.* it is '0/15 \* \* \* \*'"),
        ("0 12 ? * MON-FRI *", r"it is '0 12 \* \* MON-FRI'"),
        ("0 12 ? * 2 *", "AWS's Sunday is 1"),
        ("*/90 * * * *", r"minute field, '\*/90' does not step by 90.*interval"),
        ("0 */36 * * *", "does not step by 36"),
        ("0 0 */45 * *", "does not step by 45"),
        ("0 0 * * Mondays", "'Mondays' is not a value"),
        ("0 0 * * mon-fry", "'mon-fry' is not a value"),
        ("0 0 * * mon-fri,Wed", "Wednesday is given twice in 'mon-fri,Wed'"),
        ("0 0 * * mon-fri#2", "'mon-fri#2' is not one weekday"),
        ("60 * * * *", "minute field, 60 is not between 0 and 59"),
        ("0 22-2 * * *", "hour field, the range 22-2 runs backwards"),
        ("*/0 * * * *", "step must be at least 1"),
        ("0 0 15W * *", "W and L-1 are not supported"),
        ("0 0 31 2,4 *", "no day 31 in February or April"),
        ("0 0 * Januar1 *", "as jan or January"),
        ("0 0 * * 0,7", "Sunday is given twice in '0,7'"),
        ("0 0 1 * 1#2", r"\* as the day of the month"),
        ("0 0 * * 1#6", "from 1 to 5"),
        ("٣ * * * *", "not a value"),
        (None, "is text"),
    ],
)
def test_refusal_names_the_cause(pattern, cause):
    with pytest.raises(InvalidInput, match=cause):
        Cron(pattern)


def test_huge_pattern_is_refused_unread():
    with pytest.raises(LimitExceeded, match="1000 characters"):
        Cron("1," * 5_000_000)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("* * * * *", "Every minute"),
        ("*/15 * * * * *", "Every 15 seconds"),
        ("*/45 * * * *", "At minutes 0 and 45 of every hour"),
        ("@hourly", "Every hour"),
        ("0 */2 * * *", "Every 2 hours"),
        ("0 9-17 * * *", "On the hour, 09:00 to 17:00"),
        ("30 9 * * *", "At 09:30, every day"),
        ("5 30 9 * * *", "At 09:30:05, every day"),
        ("30 * * * * *", "At second 30, every minute"),
        ("*/10 5 * * * *", "Every 10 seconds during minute 5 of every hour"),
        ("0 9,17 * * 1-5", "At 09:00 and 17:00, on Monday to Friday"),
        ("*/15 9-17 * * 6,0", "Every 15 minutes, from 09:00 to 17:59, on Saturday and Sunday"),
        ("5 */3 * * *", "At minute 5, in hours 0, 3, 6, 9, 12, 15, 18 and 21"),
        ("0 0 1,L * *", "At 00:00, on day 1 and the last day of the month"),
        ("0 0 1 * mon", "At 00:00, on day 1 of the month and also on Monday"),
        ("0 0 1-31 * mon", "At 00:00, every day"),
        ("0 8 * * 1#2", "At 08:00, on the second Monday of the month"),
        ("0 8 * 1-3 5L", "At 08:00, on the last Friday of the month, in January to March"),
    ],
)
def test_in_plain_words(pattern, words):
    assert Cron(pattern).describe() == words


ITEMS = ["*", "?", "0", "1", "5", "7", "31", "L", "5L", "1#5", "H", "H/7", "H(2-3)", "feb", "*/9"]
field = st.sampled_from(["*", "1", "2"]) | st.sampled_from(ITEMS)
odd_field = st.lists(st.sampled_from([*ITEMS, *",-/#()²"]), min_size=1, max_size=4).map("".join)
patterns = st.text() | st.lists(field | field | odd_field, min_size=4, max_size=7).map(" ".join)


@settings(max_examples=600)
@given(patterns, st.integers(0, 2**42), st.booleans())
def test_any_text_is_refused_or_has_a_later_run(pattern, after, stored):
    try:
        cron = Cron(pattern, seed=pattern, stored=stored)
    except InvalidInput:
        return
    assert cron.next_after(after, ZoneInfo("America/Santiago")) > after
    assert cron.describe()
