"""What our serializers add to DRF's: strictness, messages that name the cause, and reuse."""

import pytest
from rest_framework.serializers import ValidationError

from queuecore import RawJson
from queuedeck.errors import InvalidArgument
from queuedeck.services import fields
from queuedeck.services.actions import get_action
from queuedeck.services.serializers import StrictSerializer, validate


class PartSerializer(StrictSerializer):
    size = fields.IntegerField(min_value=1)

    def validate_size(self, size):
        if size == 13:
            raise ValidationError("size is unlucky.")
        return size * 2


class OrderSerializer(StrictSerializer):
    note = fields.CharField(default="none")
    due = fields.DateTimeField(required=False)
    parts = fields.ListField(child=PartSerializer(label="part"), default=None)


@pytest.mark.parametrize(
    ("given", "validated"),
    [
        ({}, {"note": "none", "parts": None}),
        (
            {"note": "", "due": "", "parts": RawJson(" ")},
            {"note": "none", "due": None, "parts": None},
        ),
        (
            {"note": " a\0", "parts": RawJson('[{"size": 2}]')},
            {"note": " a\0", "parts": [{"size": 4}]},
        ),
    ],
)
def test_blank_is_the_default_and_text_is_kept_as_it_is(given, validated):
    assert validate(OrderSerializer, given) == validated


@pytest.mark.parametrize(
    ("given", "argument", "message"),
    [
        ({"note": 7}, "note", "note must be text."),
        ({"parts": [{"size": 1}, {}]}, "parts", "Item 1: size is required."),
        ({"parts": [None]}, "parts", "Item 0: part must be a JSON object."),
        ({"parts": [{"size": 13}]}, "parts", "Item 0: size is unlucky."),
        ({"nte": ""}, "nte", "Unknown argument 'nte'. The known ones are note, due, parts."),
    ],
)
def test_an_error_names_its_argument(given, argument, message):
    with pytest.raises(InvalidArgument) as raised:
        validate(OrderSerializer, given)
    assert (raised.value.argument, str(raised.value)) == (argument, message)


def test_is_valid_works_as_in_drf():
    serializer = OrderSerializer(data={"note": 7})
    assert (serializer.is_valid(), serializer.errors) == (False, {"note": ["note must be text."]})


def test_a_bulk_add_builds_no_field_for_each_job(monkeypatch):
    job = {"name": "n", "priority": 1, "deduplication": "a", "remove_on_fail": {"count": 1}}
    serializer, built, build = get_action("add_jobs").serializer, [], fields.Field.__init__
    validate(serializer, {"jobs": [job]})

    def counting(field, **options):
        built.append(field)
        build(field, **options)

    monkeypatch.setattr(fields.Field, "__init__", counting)
    assert len(validate(serializer, {"jobs": [job] * 50})["jobs"]) == 50
    assert not built
    assert serializer().fields
    assert built
