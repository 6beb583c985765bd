"""Writing to a terminal. Whatever a job or a name holds, it is shown and never obeyed."""

import re
import shutil
import time
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.core.management.base import OutputWrapper

from queuecore.model.parsing import describe_duration
from queuecore.model.times import MILLISECOND
from queuedeck import exactjson, wording

# Control characters, and those that end a line or reorder it.
_BEYOND_ASCII = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_CONTROL = re.compile(rf"[\x00-\x1f{_BEYOND_ASCII}]")
_CONTROL_IN_JSON = re.compile(f"[{_BEYOND_ASCII}]")
GAP = "  "
MAX_CELL = 200
MIN_WIDTH = 20
LOG_SECONDS = 5.0  # Between lines of progress, where they cannot be overwritten.


class Figure(str):
    """A number with its unit, which a table aligns as it does a number."""


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def cell(value: Any) -> str:
    if value is None or value in ("", [], {}, ()):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{round(value, 3):,}"
    if isinstance(value, datetime):
        return wording.stamp(value)
    if isinstance(value, timedelta):
        whole_seconds = timedelta(seconds=value // timedelta(seconds=1))
        words = describe_duration((whole_seconds or value) // MILLISECOND)
        return " ".join(words.split()[:4])  # The two largest units.
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    return printable(value if isinstance(value, str) else exactjson.render(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (character for character in text if not unicodedata.combining(character))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in visible)


def _cut(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    text = text[:width]
    while _width(text) >= width:
        text = text[:-1]
    return f"{text}…"


class Output:
    """Results go to standard output. Questions, progress and warnings go to standard error."""

    def __init__(self, stdout: OutputWrapper, stderr: OutputWrapper) -> None:
        self._stdout, self._stderr = stdout, stderr
        self._progress_at = time.monotonic()
        self._shows_progress = False

    def say(self, text: str) -> None:
        self._write(printable(text))

    def note(self, text: str, ending: str = "\n") -> None:
        self._clear_progress()
        self._stderr.write(printable(text), str, ending)
        self._stderr.flush()

    def progress(self, text: str) -> None:
        if self._stderr.isatty():
            line = _cut(printable(text), shutil.get_terminal_size().columns - 1)
            self._stderr.write(f"\r{line}\x1b[K", str, "")
            self._stderr.flush()
            self._shows_progress = True
        elif time.monotonic() - self._progress_at >= LOG_SECONDS:
            self._progress_at = time.monotonic()
            self.note(text)

    def json(self, body: Any) -> None:
        text = exactjson.render(body)
        self._write(_CONTROL_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text))

    def file(self, chunks: Iterable[bytes]) -> None:
        """Exact, unless a terminal is to show it. A chunk ends where a line does."""
        self._clear_progress()
        for chunk in chunks:
            if self._stdout.isatty():
                for line in chunk.splitlines():
                    self.say(line.decode())
            elif binary := getattr(self._stdout, "buffer", None):
                binary.write(chunk)
            else:  # The caller of call_command has given a stream of text.
                self._stdout.write(chunk.decode(), ending="")

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Only the last column is cut, so that ids and names can be copied."""
        is_number = [
            any(type(row[column]) in (int, float, Figure) for row in rows)
            for column in range(len(headings))
        ]
        lines = [[heading.upper() for heading in headings], *([*map(cell, row)] for row in rows)]
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        room = MAX_CELL
        if self._stdout.isatty():
            taken = sum(widths[:-1]) + len(GAP) * len(widths[:-1])
            room = max(shutil.get_terminal_size().columns - taken, MIN_WIDTH)
        for line in lines:
            line[-1] = _cut(line[-1], room)
            padded = []
            for text, width, is_right in zip(line, widths, is_number, strict=True):
                padding = " " * (width - _width(text))
                padded.append(padding + text if is_right else text + padding)
            self._write(GAP.join(padded).rstrip())

    def record(self, values: Mapping[str, Any], indent: str = "") -> None:
        """A line for each field that has a value. What is nested is indented."""
        shown = {name: value for name, value in values.items() if cell(value) != "-"}
        width = max(map(len, shown), default=0) + 1
        for name, value in shown.items():
            label = f"{indent}{printable(heading_of(name))}:"
            lines = value.splitlines() if isinstance(value, str) else value
            if isinstance(lines, list) and len(lines) == 1 and isinstance(lines[0], str):
                lines = lines[0]
            if not isinstance(lines, list | Mapping):
                if name.endswith("_ms") and type(value) is int:  # Its label has lost the unit.
                    value = f"{value:,} ms"
                text = str(value) if name == "id" else cell(value)
                self._write(f"{label:{len(indent) + width}} {printable(text)}")
                continue
            self._write(label)
            for item in lines if isinstance(lines, list) else [lines]:
                if isinstance(item, Mapping):
                    self.record(item, indent + GAP)
                else:
                    self._write(f"{indent}{GAP}{cell(item) if item != '' else ''}")

    def _write(self, line: str) -> None:
        self._clear_progress()
        self._stdout.write(line)

    def _clear_progress(self) -> None:
        if self._shows_progress:
            self._shows_progress = False
            self._stderr.write("\r\x1b[K", str, "")
            self._stderr.flush()


def heading_of(name: str) -> str:
    return name.removesuffix("_ms").removesuffix("_at").replace("_", " ")
