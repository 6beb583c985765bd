"""The base of the serializers from which validation, forms and the OpenAPI document derive."""

from functools import cache, cached_property
from typing import Any

from rest_framework import serializers
from rest_framework.fields import empty

from queuedeck.errors import InvalidArgument
from queuedeck.services.fields import Field, StructuredField


class StrictSerializer(StructuredField, serializers.Serializer[Any]):
    """Refuses names that it does not declare, and stops at the first error."""

    @classmethod
    @cache
    def shared(cls) -> "StrictSerializer":
        """One instance for all requests: building its fields costs more than using them."""
        return cls()

    @cached_property
    def declared(self) -> dict[str, Any]:
        """The fields as a plain dict, which is faster to walk than `fields`."""
        return dict(self.fields)

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        # DRF would also run the fields that are left out, which is most of them in a bulk add.
        given = self.as_object(data)
        values: dict[str, Any] = {}
        for name, field in self.declared.items():
            if name in given or field.required:
                try:
                    values[name] = field.run_validation(given.get(name, empty))
                    if check := getattr(self, f"validate_{name}", None):
                        values[name] = check(values[name])
                except serializers.ValidationError as error:
                    raise serializers.ValidationError({name: error.detail}) from None
            elif field.default is not empty:
                values[name] = field.default
        for name in given:
            if name not in values:
                known = ", ".join(self.declared)
                takes = f"The known ones are {known}." if known else "None is taken."
                problem = f"Unknown argument {name[:100]!r}. {takes}"
                raise serializers.ValidationError({name: [problem]})
        return values


def combine(name: str, *parts: type[StrictSerializer]) -> type[StrictSerializer]:
    """A serializer with the fields of all `parts`, named after an action or a route."""
    return type(f"{name.title().replace('_', '')}Serializer", parts, {})


def validate(field: Field | type[StrictSerializer], data: Any) -> Any:
    """The validated value. Raises InvalidArgument, which every interface knows how to show."""
    try:
        return (field.shared() if isinstance(field, type) else field).run_validation(data)
    except serializers.ValidationError as error:
        detail: Any = error.detail
    path = []
    while isinstance(detail, dict):
        key, detail = next(iter(detail.items()))
        path.append(key)
    items = "".join(f"Item {key}: " for key in path if isinstance(key, int))
    raise InvalidArgument(path[0] if path else "", f"{items}{detail[0]}")
