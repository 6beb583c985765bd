import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import InvalidInput, JobNotFound, RawJson, UnreadableJob, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.status import queue_statuses
from tests.queuecore.ops.helpers import claim, complete_next, finish, keys_of, nonzero_counts

LARGE = "é" * 1_500_000
any_text = st.text(st.characters() | st.sampled_from('\ud83d\\"\x00'))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner | any_text) | st.dictionaries(any_text, inner),
    max_leaves=10,
)


@settings(max_examples=60)
@given(values)
def test_any_json_comes_back_the_same(queue, value):
    queue.add("x", [value])
    job = complete_next(queue, value)
    assert json.dumps(job.data) == json.dumps([value])
    assert json.dumps(queue.get_job(job.id).result) == json.dumps(value)


def test_raw_json_is_stored_as_written(queue, raw):
    text = '{"id":9007199254740993, "b":[], "a":1.10}'
    job = queue.add("x", RawJson(text))
    queue.update_data(job.id, RawJson(queue.get_job(job.id).data_text))
    assert raw.hget(ops.ref(queue).key(job.id), "data") == text
    assert queue.get_job(job.id).data["id"] == 9007199254740993


@pytest.mark.parametrize("data", [float("nan"), {1, 2}, b"x", RawJson("NaN"), RawJson("{")])
def test_only_strict_json_is_stored(queue, data):
    with pytest.raises(InvalidInput, match="not valid JSON"):
        queue.add("x", data)


def test_large_data_and_results_travel_beside_lua(queue, raw):
    queue.add_bulk([{"name": "small"}, {"name": "large", "data": LARGE}, {"name": "small"}])
    assert raw.ttl(ops.ref(queue).key("2")) == -1
    jobs = claim(queue, 3)
    assert [job.data for job in jobs] == [{}, LARGE, {}]
    assert [job.attempts_started for job in jobs] == [1, 1, 1]
    assert finish(queue, *(outcomes.completed(job, job.data) for job in jobs)) == {}
    assert queue.get_job("2").result == LARGE
    assert not [key for key in keys_of(raw, queue) if "staged" in key]


def test_a_listing_leaves_large_fields_out(queue):
    queue.add("large", LARGE)
    (job,) = queue.list_jobs("waiting").items
    assert job.omitted == {"data": 3_000_002}
    assert sum(map(len, job.fields.values())) < 100
    assert queue.get_job(job.id).data == LARGE


def test_a_large_result_of_a_lost_lease_is_not_stored(queue):
    queue.add("x")
    (job,) = claim(queue)
    queue.cancel_job(job.id)
    assert finish(queue, outcomes.completed(job, LARGE)) == {job.id: "cancelled"}
    assert queue.get_job(job.id).result_text is None


def test_editing_a_missing_job_leaves_no_key(queue, raw):
    with pytest.raises(JobNotFound):
        queue.update_data("gone", LARGE)
    assert keys_of(raw, queue) == set()


def test_corrupt_entries_affect_only_themselves(queue, raw):
    for name in ("unreadable", "no hash", "wrong type", "fine"):
        queue.add(name)
    raw.hset(ops.ref(queue).key("1"), mapping={"data": "NaN", "opts": "{", "priority": "high"})
    raw.delete(ops.ref(queue).key("2"), ops.ref(queue).key("3"))
    raw.sadd(ops.ref(queue).key("3"), "x")
    raw.lpush(ops.ref(queue).key("wait"), "meta")

    listed = queue.list_jobs("waiting").items
    assert [bool(job.problem) for job in listed] == [False, True, True, False, True]
    with pytest.raises(UnreadableJob, match="NaN"):
        _ = listed[0].data
    assert queue.change_jobs("cancel", ["2", "3", "4"]).changed == ["4"]
    queue.retry_job("4")
    assert [job.id for job in claim(queue, 3)] == ["1"]
    assert nonzero_counts(queue) == {"active": 1, "failed": 1, "waiting": 2}
    assert queue.drain() == 2
    assert queue.get_version()


def test_a_state_key_of_the_wrong_type_is_reported(queue, connection, raw):
    queue.add("x")
    raw.set(ops.ref(queue).key("completed"), "x")
    assert "'completed'" in ops.run(connection, queue_statuses, ["jobs", "absent"])["jobs"].problem


def test_a_nul_in_a_name_survives_the_claim(queue):
    queue.add_bulk([{"name": "a\x00b", "data": [1]}, {"name": "plain", "data": [2]}])
    claimed = [(job.name, job.data, job.attempts_started) for job in claim(queue, 2)]
    assert claimed == [("a\x00b", [1], 1), ("plain", [2], 1)]
