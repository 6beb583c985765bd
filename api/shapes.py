"""From a type annotation to the function that writes a value of that type out.

A record's fields keep their names, but for a duration, which gains `_ms`. The work of reading
annotations is done once, so that writing a row costs little more than copying it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime, timedelta
from functools import cache
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from queuecore import RawJson
from queuedeck.api.links import Links

Writer = Callable[[Any, Links], Any]

# `exactjson.render` writes these as they are.
SIMPLE = (str, int, float, bool, datetime, timedelta, RawJson, Any)


@dataclass(frozen=True)
class Publication:
    name: str
    added: Mapping[str, tuple[Any, Writer] | None] = field(default_factory=dict)


_published: dict[type, Publication] = {}


def publish(record: type, name: str, /, **added: tuple[Any, Writer] | None) -> None:
    """Names a record's schema. A keyword adds a field by its type and source, or None drops one."""
    _published[record] = Publication(name, added)


def write(hint: Any, value: Any, links: Links) -> Any:
    """The value as `exactjson.render` should get it."""
    writer = _writer(hint)
    return writer(value, links) if writer else value


@cache
def _writer(hint: Any) -> Writer | None:
    """None for a value that needs no work."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in SIMPLE or origin is Literal:
        return None
    if _is_record(hint):
        return lambda value, links: _record_writer(hint)(value, links)
    if origin in (Union, UnionType):
        return _union_writer(arguments)
    if not (inner := _writer(arguments[1] if origin in (dict, Mapping) else arguments[0])):
        return None
    if origin in (dict, Mapping):
        return lambda value, links: {key: inner(item, links) for key, item in value.items()}
    return lambda value, links: [inner(item, links) for item in value]


def _union_writer(kinds: tuple[Any, ...]) -> Writer | None:
    writers = {
        get_origin(kind) or kind: writer
        for kind in kinds
        if kind is not NoneType and (writer := _writer(kind))
    }
    if not writers:
        return None
    return lambda value, links: (
        writers[type(value)](value, links) if type(value) in writers else value
    )


@cache
def _record_writer(hint: Any) -> Writer:
    found = list(members(hint))
    stored = {key: source for key, _, source in found if isinstance(source, str)}
    # attrgetter gives a tuple only for two names or more.
    read = attrgetter(*stored.values(), "__class__")
    added = [(key, source) for key, _, source in found if not isinstance(source, str)]
    nested = [(key, writer) for key, kind, _ in found if (writer := _writer(kind))]

    def write_record(record: Any, links: Links) -> dict[str, Any]:
        row = dict(zip(stored, read(record), strict=False))
        for key, source in added:
            row[key] = source(record, links)
        for key, writer in nested:
            if row[key]:
                row[key] = writer(row[key], links)
        return row

    return write_record


def members(hint: Any) -> Iterator[tuple[str, Any, str | Writer]]:
    """Each field's public name, its type, and the attribute or function that gives it."""
    record = get_origin(hint) or hint
    if not is_dataclass(record):
        raise TypeError(f"The API cannot describe {hint!r}.")
    added = _publication(hint).added
    hints = get_type_hints(record)
    for name in (entry.name for entry in fields(record) if entry.name not in added):
        kind = hints[name]
        if getattr(kind, "__parameters__", ()):
            kind = kind[get_args(hint)]
        yield f"{name}_ms" if kind in (timedelta, timedelta | None) else name, kind, name
    yield from ((name, *member) for name, member in added.items() if member)


def _publication(hint: Any) -> Publication:
    record = get_origin(hint) or hint
    return _published.get(record) or Publication(record.__name__)


def title(hint: Any) -> str:
    return "".join(_publication(part).name for part in (*get_args(hint), hint))


def _is_record(hint: Any) -> bool:
    return is_dataclass(get_origin(hint) or hint)
