"""The conditions that a query is made of, and what each means for one job."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any
from unicodedata import normalize

from queuecore.model import error_classes
from queuecore.model.integers import stored_number
from queuecore.model.job import Job, JobRef
from queuecore.model.workflow import without_count
from queuecore.ops.inspect.search.causes import PLACEHOLDER, Cause, find_cause
from queuecore.ops.inspect.search.folding import fold
from queuecore.ops.inspect.search.traces import read_trace, read_traces

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?")
ID = ""  # Stands for the id among the names of hash fields.
ERROR = "failedReason"  # With its stored class, and the note that a list shows in its place.
TRACES = "stacktrace"  # The line of each that names its error.

RETRYING_STATES = ("delayed", "prioritized", "waiting", "active")

# What the failures page puts in the place of parts of a message.
GENERALIZED = re.compile(f"{PLACEHOLDER.pattern}|…")

_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
# Numbers stay as they were written, so that none loses a digit.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def whole_number(text: str) -> int | None:
    return int(text) if len(text) < 20 and text.isdecimal() else None


def _as_shown(*texts: str | None) -> list[str]:
    """A page runs lines together."""
    return [fold(" ".join(text.split())) for text in texts if text]


class Subject:
    """A job as a query sees it. A subclass hides secrets through `data_text` and `scrub`."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def data_text(self) -> str:
        return self.job.fields.get("data", "")

    def scrub(self, text: str) -> str:
        return text

    def parent(self) -> JobRef | None:
        return self.job.parent

    @cached_property
    def error(self) -> str:
        return self.scrub(self.job.error) if self.job.error else ""

    def cause(self) -> Cause:
        traces = self.job.traces
        trace = self.scrub(traces[-1]) if traces else ""
        error_class = (
            error_classes.find(self.job.fields, traces[-1]) if traces else self.job.error_class
        )
        return find_cause(self.error, trace, error_class)

    def texts(self, field: str) -> Iterator[str]:
        """Folded, and with JSON escapes undone."""
        if field == "data":
            yield fold(_ESCAPES.sub(lambda run: str(json.loads(f'"{run[0]}"')), self.data_text()))
        elif field == ERROR:
            yield fold(self.error)
            yield from self._reasons
        elif field == TRACES:
            yield from self._headlines
        else:
            yield fold(self.job.id if field == ID else self.job.fields.get(field, ""))

    @cached_property
    def _reasons(self) -> list[str]:
        kind = read_trace("", self.error, self.job.error_class).type if self.error else ""
        return _as_shown(
            *self._typed(kind), self.error, self.job.note and self.scrub(self.job.note)
        )

    @cached_property
    def _headlines(self) -> list[str]:
        errors = [raised for _, raised in read_traces(self.job, self.scrub)]
        lines = [line for raised in errors for line in (raised.headline, raised.member)]
        return _as_shown(*lines, *self._typed(errors[-1].type if errors else ""))

    def _typed(self, kind: str) -> list[str]:
        message = self.error.removeprefix(f"{kind}: ")
        return [f"{kind}: {message}", f"{kind} {message}"] if kind and message else []

    @cached_property
    def data(self) -> Any:
        try:
            return _DECODER.decode(self.data_text())
        except (ValueError, RecursionError):
            return None

    @property
    def time(self) -> int | None:
        """When it finished, or else when it was made. Unix ms."""
        return stored_number(self.job.fields.get("finishedOn") or self.job.fields.get("timestamp"))


@dataclass(frozen=True)
class Text:
    """One of the fields contains the text, or with `whole` is the text."""

    fields: tuple[str, ...]
    folded: str
    whole: bool = False

    def holds(self, subject: Subject) -> bool:
        texts = (text for field in self.fields for text in subject.texts(field))
        if any(text == self.folded if self.whole else self.folded in text for text in texts):
            return True
        if TRACES not in self.fields or not GENERALIZED.search(self.folded) or not subject.error:
            return False
        cause = subject.cause()
        return not self.whole and self.folded in fold(f"{cause.type} {cause.message}")


@dataclass(frozen=True)
class Id:
    id: str

    def holds(self, subject: Subject) -> bool:
        return subject.job.id == self.id


@dataclass(frozen=True)
class InGroup:
    """Exact, so that an action on one tenant's jobs cannot take another's."""

    group: str

    def holds(self, subject: Subject) -> bool:
        return subject.job.group == self.group


@dataclass(frozen=True)
class Caused:
    key: str

    def holds(self, subject: Subject) -> bool:
        return subject.job.state == "failed" and subject.cause().key == self.key


@dataclass(frozen=True)
class Retrying:
    """An attempt has failed and the job is not finished. With a `key`, for that cause."""

    key: str | None

    def holds(self, subject: Subject) -> bool:
        job = subject.job
        if job.waiting_for:  # It has got past that failure.
            return False
        is_retrying = job.state in RETRYING_STATES and job.attempts_made and job.error is not None
        return bool(is_retrying) and (self.key is None or subject.cause().key == self.key)


@dataclass(frozen=True)
class Waits:
    """The job is suspended for this kind of wait, signal or step. With no name, for anything."""

    name: str

    def holds(self, subject: Subject) -> bool:
        if (wait := subject.job.waiting_for) is None:
            return False
        return self.name in ("", wait.kind, wait.step, without_count(wait.step), *wait.signals)


@dataclass(frozen=True)
class ChildOf:
    """`parent` is an id, or a queue's name and an id with a slash between."""

    parent: str

    def holds(self, subject: Subject) -> bool:
        ref = subject.parent()
        return ref is not None and self.parent in (ref.id, f"{ref.queue}/{ref.id}")


@dataclass(frozen=True)
class Between:
    """A numeric hash field, or with the field "time" the job's time, is within both ends."""

    field: str
    low: float
    high: float

    def holds(self, subject: Subject) -> bool:
        if self.field == "time":
            number = subject.time
        else:
            number = stored_number(subject.job.fields.get(self.field, "0"))
        return number is not None and self.low <= number <= self.high


@dataclass(frozen=True)
class DataText:
    """A value at the path is the text. An open end stands for any more text on that side."""

    path: tuple[str, ...]
    folded: str
    open_start: bool = False
    open_end: bool = False

    def holds(self, subject: Subject) -> bool:
        return any(map(self._fits, _values(subject.data, self.path)))

    def _fits(self, value: Any) -> bool:
        if isinstance(value, dict | list):
            return not self.folded and self.open_start
        text = fold(value) if isinstance(value, str) else json.dumps(value)
        if self.open_start:
            return self.folded in text if self.open_end else text.endswith(self.folded)
        return text.startswith(self.folded) if self.open_end else text == self.folded


@dataclass(frozen=True)
class DataNumber:
    path: tuple[str, ...]
    comparison: str
    number: Decimal

    def holds(self, subject: Subject) -> bool:
        compare = COMPARISONS[self.comparison]
        return any(
            isinstance(value, str)
            and NUMBER.fullmatch(value)
            and compare(Decimal(value), self.number)
            for value in _values(subject.data, self.path)
        )


@dataclass(frozen=True)
class Not:
    """`unless` is the whole query as an error's text: in a pasted one, -9 excludes nothing."""

    term: "Term"
    unless: Text | None = None

    def holds(self, subject: Subject) -> bool:
        return not self.term.holds(subject) or bool(self.unless and self.unless.holds(subject))


@dataclass(frozen=True)
class AnyOf:
    """All the terms of at least one option hold."""

    options: tuple[tuple["Term", ...], ...]

    def holds(self, subject: Subject) -> bool:
        return any(all(term.holds(subject) for term in option) for option in self.options)


Term = (
    Waits
    | ChildOf
    | Text
    | Id
    | InGroup
    | Caused
    | Retrying
    | Between
    | DataText
    | DataNumber
    | Not
    | AnyOf
)


def _values(data: Any, path: tuple[str, ...]) -> Iterator[Any]:
    """Everything that the path reaches. An array stands for each of its items."""
    pending = [(data, path)]
    while pending:
        value, rest = pending.pop()
        if not rest:
            yield value
        if isinstance(value, list):
            index = whole_number(rest[0]) if rest else None
            if index is None:
                pending += [(item, rest) for item in value]
            elif index < len(value):
                pending.append((value[index], rest[1:]))
        elif isinstance(value, dict):
            # A key may itself hold dots.
            for length in range(1, len(rest) + 1):
                key = ".".join(rest[:length])
                keys = {key, normalize("NFC", key), normalize("NFD", key)} & value.keys()
                pending += [(value[found], rest[length:]) for found in keys]
