"""The Python interface and BullMQ's commands read text with the same parsers."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from queuecore import InvalidInput, RawJson

NINE = datetime(2030, 1, 31, 9, tzinfo=UTC)


@pytest.mark.parametrize("text", ["2030-01-31 09:00:00 UTC", "2030-01-31T09:00:00z"])
def test_run_at_takes_ordinary_text(queue, text):
    assert queue.add("n", run_at=text).run_at == NINE
    assert queue.add("n", opts={"runAt": text}).run_at == NINE


def test_a_misleading_time_adds_nothing(queue):
    with pytest.raises(InvalidInput, match="run_at: .* needs a colon"):
        queue.add("n", run_at="2030-01-31T09.30Z")
    for option in ("run_at", "runAt", "timestamp"):
        with pytest.raises(InvalidInput, match="is in 1970. If that is in seconds"):
            queue.add("n", opts={option: NINE.timestamp()})
    with pytest.raises(InvalidInput, match="must be from 0 to"):
        queue.add("n", opts={"runAt": NINE.timestamp() * 1e6})
    with pytest.raises(InvalidInput, match="must be a datetime"):
        queue.add("n", run_at=NINE.timestamp())
    job = queue.add("n", opts={"runAt": NINE.timestamp() * 1000})
    assert (job.id, job.run_at) == ("1", NINE)


def test_a_priority_has_any_case(queue):
    assert queue.add("n", priority="High").priority == 20


@pytest.mark.parametrize(
    "data",
    [{7: "a", "7": "b"}, [{"x": {None: 1, "null": 2}}], {True: 1, "true": 2}, {-0.5: 1, "-0.5": 2}],
)
def test_keys_that_json_would_merge_are_refused(queue, data):
    for add in (
        lambda: queue.add("n", data),
        lambda: queue.add_bulk([{"name": "n", "data": data}]),
    ):
        with pytest.raises(InvalidInput, match="twice, so one value would be lost"):
            add()
    job = queue.add("n", [{7: "a"}, {"7": "b"}, '"7": "7":'])
    assert (job.id, job.data) == ("1", [{"7": "a"}, {"7": "b"}, '"7": "7":'])


def test_stored_data_with_a_repeated_key_still_opens(queue):
    text = '{"7":"a","7":"b"}'
    assert queue.get_job(queue.add("n", RawJson(text)).id).data_text == text


def test_a_zone_is_stored_under_its_iana_name(queue):
    queue.upsert_job_scheduler("s", "0 9 * * *", tz="são paulo")
    assert queue.get_job_scheduler("s").tz == "America/Sao_Paulo"


def test_est_is_refused_as_new_but_a_stored_one_keeps_working(queue):
    july = {"start": "2030-07-01T00:00Z"}
    with pytest.raises(InvalidInput, match="America/New_York"):
        queue.upsert_job_scheduler("s", "0 9 * * *", tz="EST", **july)
    assert queue.get_job_scheduler("s") is None
    queue.upsert_job_scheduler("s", "0 9 * * *", tz=ZoneInfo("EST"), **july)
    queue.pause_job_scheduler("s")
    queue.resume_job_scheduler("s")
    run = queue.upsert_job_scheduler("s", "0 10 * * *", tz="EST", **july)
    assert run.run_at == datetime(2030, 7, 1, 15, tzinfo=UTC)
