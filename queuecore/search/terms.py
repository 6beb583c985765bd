"""The conditions that a query is made of, and what each means for one job."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from queuecore.integers import stored_number
from queuecore.job import Job
from queuecore.search.causes import Cause, find_cause

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?")
ID = ""  # Stands for the id among the names of hash fields.

_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
# Numbers stay as they were written, so that none loses a digit.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def whole_number(text: str) -> int | None:
    return int(text) if len(text) < 20 and text.isdecimal() else None


class Subject:
    """A job as a query sees it. A subclass hides secrets through `data_text` and `scrub`."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def data_text(self) -> str:
        return self.job.fields.get("data", "")

    def scrub(self, text: str) -> str:
        return text

    @cached_property
    def error(self) -> str:
        return self.scrub(self.job.error) if self.job.error else ""

    def cause(self) -> Cause:
        traces = self.job.traces
        return find_cause(self.error, self.scrub(traces[-1]) if traces else "")

    def text(self, field: str) -> str:
        """With its case folded, and its JSON escapes undone."""
        if field == "data":
            text = _ESCAPES.sub(lambda run: str(json.loads(f'"{run[0]}"')), self.data_text())
        elif field == "failedReason":
            text = self.error
        else:
            text = self.job.id if field == ID else self.job.fields.get(field, "")
        return text.casefold()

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
        texts = map(subject.text, self.fields)
        return any(text == self.folded if self.whole else self.folded in text for text in texts)


@dataclass(frozen=True)
class Id:
    id: str

    def holds(self, subject: Subject) -> bool:
        return subject.job.id == self.id


@dataclass(frozen=True)
class Caused:
    key: str

    def holds(self, subject: Subject) -> bool:
        return subject.job.state == "failed" and subject.cause().key == self.key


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
        text = value.casefold() if isinstance(value, str) else json.dumps(value)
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
    term: "Term"

    def holds(self, subject: Subject) -> bool:
        return not self.term.holds(subject)


Term = Text | Id | Caused | Between | DataText | DataNumber | Not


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
                if (key := ".".join(rest[:length])) in value:
                    pending.append((value[key], rest[length:]))
