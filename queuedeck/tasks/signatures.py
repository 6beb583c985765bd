"""A task's parameters: which calls fit them, and how each argument and the result are stored."""

import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, get_type_hints

from queuecore.errors import InvalidInput
from queuedeck.tasks.codecs import PLAIN, SCALARS, Codec, codec_for

Parameter = inspect.Parameter
MAX_REMEMBERED_SHAPES = 100
FED: Any = object()  # In place of the argument that a flow will fill in with an earlier result.


class InvalidCall(InvalidInput, TypeError):
    """The arguments do not fit the task, or cannot be stored."""


class TaskSignature:
    """Annotations are read at the first call, when the names in them exist."""

    def __init__(self, function: Callable[..., Any], takes_context: bool) -> None:
        self.path = f"{function.__module__}.{function.__qualname__}"
        self._function = function
        signature = inspect.signature(function)
        self._all = list(signature.parameters.values())[takes_context:]
        self._signature = signature.replace(parameters=self._all)
        self.positional = [one.name for one in self._all if one.kind <= one.POSITIONAL_OR_KEYWORD]
        self.names = [one.name for one in self._all]
        self._keywords = {
            one.name
            for one in self._all
            if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
        }
        variadic = {one.kind: one.name for one in self._all}
        self._more_args = variadic.get(Parameter.VAR_POSITIONAL, "")
        self._more_kwargs = variadic.get(Parameter.VAR_KEYWORD, "")
        self._fitting_shapes: set[tuple[Any, ...]] = set()

    def check(self, args: Sequence[Any], kwargs: Mapping[str, Any], partial: bool = False) -> None:
        """With `partial`, arguments may still be missing."""
        if (shape := (partial, len(args), *kwargs)) in self._fitting_shapes:
            return
        try:
            (self._signature.bind_partial if partial else self._signature.bind)(*args, **kwargs)
        except TypeError as error:
            if not _may_change_arguments(self._function):
                raise InvalidCall(f"{self.path} cannot be called like this: {error}.") from None
        if len(self._fitting_shapes) < MAX_REMEMBERED_SHAPES:
            self._fitting_shapes.add(shape)

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """With the defaults, so that every spelling of one call gives the same."""
        bound = self._signature.bind_partial(*args, **kwargs)
        bound.apply_defaults()
        more = bound.arguments.pop(self._more_kwargs, {})
        return {name: one for name, one in (bound.arguments | more).items() if one is not FED}

    def dump(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The job's data."""
        if not self.is_typed and SCALARS.issuperset(map(type, (*args, *kwargs.values()))):
            return {"args": list(args), "kwargs": dict(kwargs)}
        return self._convert(args, kwargs, self._dump_one)

    def load(self, data: Mapping[str, Any], is_lenient: bool = False) -> dict[str, Any]:
        """The reverse. If `is_lenient`, a value that does not fit is passed as it was stored."""

        def load_one(name: str, codec: Codec, stored: Any) -> Any:
            try:
                return codec.load(stored)
            except ValueError as error:
                if is_lenient:
                    return stored
                raise InvalidCall(f"The argument {name!r} of {self.path}: {error}") from None

        return self._convert(data["args"], data["kwargs"], load_one)

    def dump_result(self, value: Any) -> Any:
        try:
            return self._result.dump(value)
        except ValueError:
            # The work is done, and a wrong annotation is no reason to lose what JSON can hold.
            with contextlib.suppress(ValueError):
                return PLAIN.dump(value)
            raise

    def load_result(self, stored: Any) -> Any:
        try:
            return self._result.load(stored)
        except ValueError:
            return stored

    @cached_property
    def is_typed(self) -> bool:
        return any(codec is not PLAIN for codec in self._codecs.values())

    @cached_property
    def _codecs(self) -> dict[str, Codec]:
        return {one.name: self._codec(one.annotation, one.default is None) for one in self._all}

    @cached_property
    def _result(self) -> Codec:
        return self._codec(self._signature.return_annotation)

    def _codec(self, annotation: Any, is_optional: bool = False) -> Codec:
        if annotation is Parameter.empty:
            return PLAIN
        # One at a time: a name that is imported only for type checkers must not spoil the rest.
        holder: Any = SimpleNamespace(__annotations__={"value": annotation})
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            hint = get_type_hints(holder, names, include_extras=True)["value"]
            return codec_for(hint | None if is_optional else hint)
        except (AttributeError, NameError, SyntaxError, TypeError):
            return PLAIN

    def _dump_one(self, name: str, codec: Codec, value: Any) -> Any:
        try:
            return None if value is FED else codec.dump(value)
        except ValueError as error:
            message = f"The argument {name!r} of {self.path} cannot be stored. {error}"
            raise InvalidCall(message) from None

    def _convert(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        convert: Callable[[str, Codec, Any], Any],
    ) -> dict[str, Any]:
        codecs, names = self._codecs, self.positional
        if len(args) > len(names):
            names = names + [self._more_args] * (len(args) - len(names))
        by_position = [
            convert(name, codecs.get(name, PLAIN), value)
            for name, value in zip(names, args, strict=False)
        ]
        by_keyword = {}
        for name, value in kwargs.items():
            codec = codecs.get(name if name in self._keywords else self._more_kwargs, PLAIN)
            by_keyword[name] = convert(name, codec, value)
        return {"args": by_position, "kwargs": by_keyword}


_signature = cache(TaskSignature)


def signature_of(task: Any) -> TaskSignature:
    return _signature(task.func, task.takes_context)


def _may_change_arguments(function: Any) -> bool:
    """A decorator may supply or take some. Those of contextlib, such as `atomic`, do not."""
    while hasattr(function, "__wrapped__"):
        if getattr(function, "__globals__", None) is not vars(contextlib):
            return True
        function = function.__wrapped__
    return False
