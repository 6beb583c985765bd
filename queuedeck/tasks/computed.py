"""Options that may be a function of a task's arguments, such as `unique`."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence, Set
from enum import Enum
from functools import lru_cache
from hashlib import sha256
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuedeck.tasks.signatures import InvalidCall, TaskSignature

# By the option's name: what its function returned, as the option's value. None leaves it out.
COMPUTED: dict[str, Callable[[Any], Any]] = {"unique": lambda key: [key], "group": str}


def check_function(name: str, function: Callable[..., Any], task: Callable[..., Any]) -> None:
    """That the task has every argument that the function asks for."""
    if inspect.iscoroutinefunction(function):
        raise InvalidInput(f"{name} must be a plain function, not an async one.")
    offered = inspect.signature(task).parameters
    if any(one.kind is one.VAR_KEYWORD for one in offered.values()):
        return
    for one in inspect.signature(function).parameters.values():
        is_required = one.default is one.empty and one.kind is not one.VAR_KEYWORD
        if is_required and one.name not in offered:
            raise InvalidInput(
                f"{name} asks for {one.name!r}, but gets the task's arguments by name: "
                f"{', '.join(offered) or 'it has none'}."
            )


def compute(
    options: Mapping[str, Any],
    signature: TaskSignature,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> dict[str, Any]:
    """The options of one call, with no function left, and with `unique` as a deduplication."""
    computed, arguments = dict(options), signature.by_name(args, kwargs)
    for name, convert in COMPUTED.items():
        if callable(function := computed.get(name)):
            try:
                value = function(**_wanted(function, arguments))
            except Exception as error:
                message = f"The {name} function of {signature.path} raised {error!r}."
                raise InvalidCall(message) from error
            computed[name] = None if value is None else convert(value)
    if unique := computed.pop("unique", None):
        try:
            key = jsontext.dump_text(canonical(arguments if unique is True else unique)).encode()
        except ValueError as error:
            raise InvalidCall(f"The unique key of {signature.path} is not valid. {error}") from None
        # A digest, since arguments can be long or secret.
        computed.setdefault("deduplication", f"{signature.path}-{sha256(key).hexdigest()[:32]}")
    return computed


def _wanted(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    names = _names(function)
    return arguments if names is None else {n: arguments[n] for n in names if n in arguments}


@lru_cache(maxsize=1024)
def _names(function: Callable[..., Any]) -> list[str] | None:
    parameters = inspect.signature(function).parameters
    takes_all = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return None if takes_all else list(parameters)


def canonical(value: Any) -> Any:
    """The same in every process, whatever the order of a set or of a dict."""
    if isinstance(value, Enum):
        return canonical(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(type(value), "model_fields"):
        value = dict(value)
    if isinstance(value, Mapping):
        value = {jsontext.dump_text(canonical(pair)) for pair in value.items()}
    if isinstance(value, Set):
        return sorted(map(canonical, value), key=repr)
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)
