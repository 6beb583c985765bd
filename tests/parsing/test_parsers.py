"""Typed text is read correctly, or refused with the cause."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo, available_timezones

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore.errors import InvalidInput
from queuecore.parsing import (
    describe_duration,
    describe_instant,
    format_duration,
    parse_duration,
    parse_instant,
    parse_integer,
    parse_zone,
)

BERLIN = ZoneInfo("Europe/Berlin")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@pytest.mark.parametrize(
    ("seconds", "spellings"),
    [
        (0, ["0", "0s", "0.0", "PT0S", "00:00:00"]),
        (0.001, ["1ms", "0.001s", "0.2ms", "1 millisecond"]),
        (1.5, ["1.5s", "1,5 s", "1500ms", "1500 MS", "PT1.500S", "0:00:01.500"]),
        (90, ["1m30", "1m 30s", "90 secs", "1.5 min"]),
        (900, ["PT15M", "pt15m", "15 Minutes", "15\N{NO-BREAK SPACE}min"]),
        (1800, ["30min", ".5h", " 30 mins "]),
        (5400, ["1h30", "1h30m", "1H30M", "01:30:00", "1 hour and 30 minutes", "1 hr, 30 min"]),
        (7200, ["2 hrs", "2H"]),
        (93600, ["1 day, 2:00:00", "P1DT2H", "1d2h", "26:00:00"]),
        (604800, ["1 week", "a week", "P1W", "1wk"]),
        (1209600, ["2w", "14d"]),
    ],
)
def test_durations(seconds, spellings):
    assert {text: parse_duration(text) for text in spellings} == dict.fromkeys(
        spellings, seconds * 1000
    )


@pytest.mark.parametrize(
    ("cause", "spellings"),
    [
        ("months or minutes", ["3M", "3 M", "1d 3M"]),
        ("no fixed length", ["3mo", "1 month", "1y", "P1M", "P1Y", "P1MT5M"]),
        ("could mean 1h 30m or 1m 30s", ["1:30", "01:30"]),
        ("could mean 10 or 10000", ["10.000s", "10,000 ms"]),
        ("negative", ["-5m", "\N{MINUS SIGN}5m", "-PT5M"]),
        ("minutes twice", ["1m 30m"]),
        ("with its unit", ["", "5", "1d12", "1h90", "1 000s", "1e3s", "5 parsecs", "PT", "10²s"]),
        ("longer than 100", ["9" * 5000 + "s"]),
    ],
)
def test_refused_durations(cause, spellings):
    for text in spellings:
        with pytest.raises(InvalidInput, match=cause):
            parse_duration(text)


def test_a_default_unit_applies_only_to_a_number_alone():
    assert [parse_duration(text, "s") for text in ("30", "0.5", "2m")] == [30_000, 500, 120_000]


@seeded
@given(st.integers(0, 10**13))
def test_a_duration_reads_back_as_it_is_shown(ms):
    shown = (format_duration(ms), describe_duration(ms), str(timedelta(milliseconds=ms)))
    assert [parse_duration(text) for text in shown] == [ms] * 3


def test_integers():
    spellings = ["10000", " 10,000 ", "10 000", "10_000", "10'000", "+10000", "10000.0"]
    assert {parse_integer(text) for text in spellings} == {10_000}
    with pytest.raises(InvalidInput, match="could mean 10 or 10000"):
        parse_integer("10.000")
    for text in ("", "1,5", "1.5", "10,00", "0,100", "1,000 000", "1e3", "ten", "10²"):
        with pytest.raises(InvalidInput, match="not a whole number"):
            parse_integer(text)


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("UTC", ["utc", "UTC", "Z"]),
        ("Europe/Berlin", ["europe/berlin", " Berlin ", "Europe / Berlin"]),
        ("Europe/Istanbul", ["Istanbul", "İstanbul"]),
        ("America/Sao_Paulo", ["São Paulo", "Sa\u0303o paulo", "America/São_Paulo"]),
        ("America/Argentina/Buenos_Aires", ["Buenos Aires"]),
        ("America/Port-au-Prince", ["port au prince"]),
        ("America/St_Johns", ["St. John's"]),
        ("Etc/GMT-5", ["etc/gmt-5"]),
    ],
)
def test_zones(name, spellings):
    assert {parse_zone(text).key for text in spellings} == {name}


@pytest.mark.parametrize(
    ("cause", "spellings"),
    [
        ("abbreviation.*America/New_York", ["EST", "est", "EDT"]),
        ("abbreviation", ["MST", "PST", "IST"]),
        ("an offset", ["GMT+5", "UTC-3", "+02:00"]),
        ("Did you mean Europe/Berlin", ["Europe/Berln"]),
        ("Did you mean US/Eastern", ["Eastern", "Eastern Time", "Eastern Standard Time"]),
        (
            "Unknown time zone",
            ["", "North", "West", "San Juan", "localtime", "right/UTC", "../UTC", "\0"],
        ),
    ],
)
def test_refused_zones(cause, spellings):
    for text in spellings:
        with pytest.raises(InvalidInput, match=cause):
            parse_zone(text)


def test_every_iana_name_is_itself_and_a_city_has_one_clock():
    names = available_timezones() - {"EST", "MST", "localtime", "Factory"}
    assert [name for name in names if parse_zone(name).key != name] == []
    for name in names:
        try:
            city = parse_zone(name.rpartition("/")[2])
        except InvalidInput:
            continue
        for day in (datetime(2030, 1, 15), datetime(2030, 7, 15)):
            assert city.utcoffset(day) == ZoneInfo(name).utcoffset(day), name


@pytest.mark.parametrize(
    "text",
    [
        *("2030-01-31T09:00:00Z", "2030-01-31t09:00:00z", "2030-01-31 09:00:00 UTC"),
        *("2030-01-31T09Z", "20300131T090000Z", "2030-W05-4T09:00Z", "2030/1/31 9:00 gmt"),
        *("2030-01-31 11:00 +02:00", "2030-01-31 11:00 GMT+2", "2030-01-31T14:30+0530"),
        *("2030-01-31 04:00:00.000-05", "2030-01-31 09:00:00 +0000 UTC", "2030-01-31 4am New York"),
        *("2030-01-31 10:00 Europe/Berlin", "2030-01-31T10:00+01:00[Europe/Berlin]"),
        *("Thu, 31 Jan 2030 09:00:00 GMT", "January 31, 2030, 9:00 a.m. UTC"),
        *("2030-01-31 10:00", "2030-01-31 12:00 PM +03:00", "2030-01-31 12:00 AM -09:00"),
        "Thu Jan 31 09:00:00 UTC 2030",
        "Thu Jan 31 2030 10:00:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_instants(text):
    assert parse_instant(text, BERLIN) == datetime(2030, 1, 31, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cause", "spellings"),
    [
        ("needs a colon", ["2030-01-31T09.30Z", "2030-01-31 9,30"]),
        ("day or the month first", ["01/02/2030 09:00", "1.2.2030"]),
        ("skipped or repeated", ["2030-03-31 02:30", "2030-10-27 02:30"]),
        ("abbreviation", ["2030-07-01 09:00 EST"]),
        ("out of range|must be in", ["2030-02-30", "2030-01-31 24:00", "31 Foo 2030"]),
        ("from 1 to 12", ["2030-01-31 13:00 pm"]),
        ("ISO 8601", ["", "tomorrow", "1801011200000", "2030-01-31T09:30.5Z", "2030-01-31-09:00"]),
    ],
)
def test_refused_instants(cause, spellings):
    for text in spellings:
        with pytest.raises(InvalidInput, match=cause):
            parse_instant(text, BERLIN)


def test_a_time_reads_back_as_pages_show_it():
    shown = ("2030-10-27 02:30:00 CEST", "2030-10-27 02:30:00 CET", "2030-10-27 05:30:00 UTC+03")
    hours = [parse_instant(text, BERLIN).astimezone(UTC).hour for text in shown]
    assert hours == [0, 1, 2]


def test_a_time_needs_a_zone_and_a_date_starts_its_day():
    with pytest.raises(InvalidInput, match="no UTC offset"):
        parse_instant("2030-01-31 09:00")
    start = parse_instant("2030-01-31", BERLIN)
    assert describe_instant(start) == "Thursday 31 January 2030, 00:00 Europe/Berlin (UTC+01:00)"


@seeded
@given(st.datetimes(datetime(1970, 1, 1), datetime(9000, 1, 1)), st.integers(-1439, 1439))
def test_what_python_writes_reads_back(naive, minutes):
    moment = naive.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_instant(moment.isoformat()) == parse_instant(str(moment)) == moment


@seeded
@given(
    st.sampled_from(["", "2030-01-31", "2030-01-31 09:00", "1h", "P"]),
    st.text("0159 .,:+-/TZMWhmsap\0\ud800é٣", max_size=12),
)
def test_any_text_is_read_or_refused(start, rest):
    for parse in (parse_duration, parse_instant, parse_integer, parse_zone):
        try:
            assert parse(start + rest) is not None
        except InvalidInput as error:
            assert str(error).encode().endswith((b".", b"?"))
