"""Reads a message's arguments, with errors that use the message's own names and units."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.model.integers import MAX_SAFE, whole
from queuecore.model.jsontext import RawJson
from queuecore.model.names import check_job_id, check_text
from queuecore.model.times import MAX_DURATION_MS, from_ms, timestamp_ms


@dataclass(frozen=True, slots=True)
class Arguments:
    """A message, or an object inside one. Null counts as absent, except in job data."""

    owner: str
    values: Mapping[str, Any]

    @classmethod
    def of(cls, owner: str, value: object, *names: str) -> "Arguments":
        """An object that may hold only these names."""
        if not isinstance(value, Mapping):
            raise InvalidInput(f"{owner} must be an object, not {type(value).__name__}.")
        if unknown := [name for name in value if name not in names]:
            raise InvalidInput(f"{owner} takes {', '.join(names)}, not {unknown[0]!r:.40}.")
        return cls(owner, value)

    def __contains__(self, name: str) -> bool:
        return self.values.get(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return self.values[name] if name in self else default

    def require(self, name: str) -> Any:
        if name not in self:
            raise InvalidInput(f"{self.owner} needs {name}.")
        return self.values[name]

    def part(self, name: str, *names: str) -> "Arguments":
        return Arguments.of(name, self.get(name, {}), *names)

    def text(self, name: str) -> str:
        return check_text(self.require(name), name)

    def job_id(self) -> str:
        return check_job_id(self.require("jobId"))

    def data(self, name: str) -> Any:
        """Job data. To the core None means no data, so a null that was given is spelled out."""
        return self.get(name, RawJson("null") if name in self.values else None)

    def flag(self, name: str, default: bool = False) -> bool:
        if not isinstance(value := self.get(name, default), bool):
            raise InvalidInput(f"{name} must be true or false.")
        return value

    def count(self, name: str) -> int | None:
        return whole(self.values[name], name) if name in self else None

    def items(self, name: str) -> list[Any]:
        """A list, or one value standing for a list of itself."""
        value = self.get(name, [])
        return list(value) if isinstance(value, list | tuple) else [value]

    def range(self) -> tuple[int, int]:
        start, end = self.get("start", 0), self.get("end", -1)
        return whole(start, "start", -MAX_SAFE), whole(end, "end", -MAX_SAFE)

    def duration(self, name: str) -> timedelta:
        ms = whole(self.require(name), f"{name} (in ms)", 0, MAX_DURATION_MS)
        return timedelta(milliseconds=ms)

    def instant(self, name: str) -> datetime | None:
        """Unix ms, or ISO 8601 with an offset."""
        if (value := self.get(name)) is None:
            return None
        return from_ms(timestamp_ms(value, name, long_ago=name == "timestamp"))
