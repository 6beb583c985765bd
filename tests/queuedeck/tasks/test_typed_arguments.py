import json
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import TypedDict
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest
from django.contrib.auth.models import Group
from django.db.models import TextChoices
from hypothesis import given, settings
from hypothesis import strategies as st

from queuedeck.jobs import get_queue
from queuedeck.tasks import InvalidCall
from queuedeck.tasks.codecs import PLAIN, codec_for
from tests.queuedeck.tasks.test_tasks import job_of

pytestmark = pytest.mark.django_db(transaction=True)
ORDER = UUID("12345678-1234-4234-8234-123456789abc")
NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


class Colour(TextChoices):
    RED = "r"


class Row(TypedDict):
    name: str


def test_arguments_and_the_result_come_back_as_they_went(typed, work):
    line = typed.Line(Decimal("1.10"), typed.Size.LARGE, {"gift"})
    result = typed.total.enqueue(ORDER, [line], at=NOON, note="kept")
    assert job_of(result).data == {
        "args": [str(ORDER), [{"price": "1.10", "size": "l", "tags": ["gift"]}]],
        "kwargs": {"at": "2027-01-04T12:00:00Z", "note": "kept"},
    }
    work()
    ((order_id, (received,), at, note),) = typed.received
    assert (order_id, vars(received), at, note) == (ORDER, vars(line), NOON, "kept")
    result.refresh()
    assert (repr(result.return_value), job_of(result).result) == ("Decimal('1.10')", "1.10")


def test_variadic_arguments_and_a_strict_model_with_an_alias(typed, work):
    home = typed.Address(postCode="N1", since=NOON)
    result = typed.spread.enqueue(typed.Size.SMALL, "l", home=home)
    work()
    result.refresh()
    assert (result.return_value, typed.received) == (list(typed.Size), [{"home": home}])


VALUES = {
    UUID: st.uuids(),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False),
    date: st.dates(),
    time: st.times(),
    datetime: st.datetimes(timezones=st.none() | st.just(UTC)),
    timedelta: st.timedeltas(timedelta(days=-9999), timedelta(days=9999)),
    Colour | None: st.sampled_from([Colour.RED, None]),
    dict[int, tuple[UUID, int]]: st.dictionaries(
        st.integers(), st.tuples(st.uuids(), st.integers())
    ),
    Iterable[UUID]: st.lists(st.uuids()),
}


@pytest.mark.parametrize("annotation", VALUES, ids=str)
def test_any_value_survives_json(annotation):
    codec = codec_for(annotation)

    @settings(max_examples=25, derandomize=True, deadline=None, database=None)
    @given(VALUES[annotation])
    def survives(value):
        restored = codec.load(json.loads(json.dumps(codec.dump(value))))
        assert (restored, type(restored)) == (value, type(value))

    survives()


@pytest.mark.parametrize("ids", [(), (ORDER,)])
def test_a_tuple_will_do_for_a_sequence(ids):
    assert codec_for(Sequence[UUID]).dump(ids) == list(map(str, ids))


def test_a_time_in_the_hour_that_repeats():
    second = datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    assert codec_for(list[datetime]).dump([second]) == ["2027-10-31T02:30:00+01:00"]


@pytest.mark.parametrize("annotation", [int, str | None, list[dict[str, float]], Row, Group])
def test_json_annotations_and_unknown_classes_change_nothing(annotation):
    assert codec_for(annotation) is PLAIN


def test_a_value_that_would_come_back_changed_is_refused():
    with pytest.raises(ValueError, match="would not restore"):
        codec_for(pydantic.SecretStr).dump(pydantic.SecretStr("x"))


@pytest.mark.parametrize("annotation", [UUID | str, str | UUID])
def test_a_union_with_text_takes_either(annotation):
    assert {codec_for(annotation).dump(value) for value in (ORDER, str(ORDER))} == {str(ORDER)}


def test_a_value_that_cannot_be_stored_is_refused_by_name(typed):
    gift = typed.GiftLine(Decimal(1), message="lost")
    for name, task, args in [
        ("order_id", typed.total, ["hunter2", []]),
        ("lines", typed.total, [ORDER, [gift]]),
        ("b", typed.add, [1, uuid4()]),
        ("a", typed.add, [Group(name="hunter2"), 1]),
        ("b", typed.add, [1, {"deep": [float("inf")]}]),
    ]:
        with pytest.raises(InvalidCall, match=f"'{name}' of {task.module_path}") as caught:
            task.enqueue(*args)
        assert "hunter2" not in str(caught.value)
    assert not any(get_queue("default").counts().values())


def test_a_wrong_annotation_loses_no_json(typed, work):
    result = typed.mislabelled.enqueue("not a number")
    work()
    result.refresh()
    assert result.return_value == "not a number"


def test_an_edit_is_restored_and_a_bad_one_fails_by_name(typed, work):
    good, bad = (typed.total.enqueue(uuid4(), []) for _ in range(2))
    get_queue("default").update_data(job_of(good).id, {"args": [str(ORDER), [{"price": 2}]]})
    get_queue("default").update_data(job_of(bad).id, {"args": ["7", []]})
    work()
    assert (typed.received[0][0], job_of(good).result) == (ORDER, "2")
    assert (job_of(bad).state, "'order_id'" in job_of(bad).error) == ("failed", True)


def test_a_task_that_the_first_release_queued_runs_whatever_it_holds(typed, work):
    data = {"args": ["order-7", []], "kwargs": {"at": "2027-01-04T12:00:00+00:00"}}
    get_queue("default").add(typed.total.module_path, data, job_id=f"t{'0a' * 12}", priority=101)
    work()
    assert typed.received == [("order-7", [], NOON, 0)]
