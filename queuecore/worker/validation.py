"""Checking a job's data with a pydantic model, a msgspec struct, a dataclass or any callable.

Neither library is a dependency: each is recognised by the shape of what the user passes.
"""

import dataclasses
from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol, TypeAlias, TypeVar

from queuecore.errors import InvalidInput
from queuecore.model.job import Job
from queuecore.worker.exceptions import InvalidPayload
from queuecore.worker.hooks import check_plain

T = TypeVar("T", covariant=True)


class TypeAdapter(Protocol[T]):
    def validate_json(self, text: str, /) -> T: ...


Validator: TypeAlias = type[T] | TypeAdapter[T] | Callable[[Any], T]


def build_validator(schema: Any) -> Callable[[Job], None]:
    """A function that replaces a job's data by the validated value, or raises InvalidPayload."""
    convert = _converter(schema)

    def validate(job: Job) -> None:
        try:
            job.data = convert(job)
        except Exception as error:
            # Not chained: pydantic's own message quotes the data, which may hold secrets.
            raise InvalidPayload(f"Invalid payload: {_explain(error)}") from None

    return validate


def _converter(schema: Any) -> Callable[[Job], Any]:
    # Both libraries read the JSON text, so that their strict modes accept dates and the like.
    from_json = getattr(schema, "model_validate_json", getattr(schema, "validate_json", None))
    if from_json is None and hasattr(schema, "__struct_fields__"):
        from_json = import_module("msgspec.json").Decoder(schema).decode
    if from_json is not None:
        return lambda job: from_json(job.data_text)
    if not callable(schema):
        raise InvalidInput(
            f"validate must be a pydantic model, a msgspec struct or a callable, not {schema!r}."
        )
    check_plain(schema, "validate")
    if dataclasses.is_dataclass(schema) and isinstance(schema, type):
        return lambda job: schema(**job.data)
    return lambda job: schema(job.data)


def _explain(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if hasattr(error, "errors") and hasattr(error, "error_count"):
        return "; ".join(
            f"{'.'.join(map(str, problem['loc'])) or 'data'}: {problem['msg']}"
            for problem in error.errors()
        )
    return str(error) or type(error).__name__
