"""Splits an uploaded file into jobs, each with the line on which it starts."""

import json
import re
from collections.abc import Iterator
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.model.jsonparts import container_end
from queuedeck import exactjson
from queuedeck.conf import get_config
from queuedeck.services.job_options import JobSerializer
from queuedeck.services.transfer.csv_rows import Row, read_row, split_rows
from queuedeck.services.transfer.errors import BadImport
from queuedeck.services.transfer.writing import FIELDS

__all__ = ["BadImport", "read_job", "split_file"]

COLUMNS = frozenset([*FIELDS, *JobSerializer.shared().declared])

_LINE = re.compile(r"\S[^\r\n]*")
_SPACE = re.compile(r"[\s\ufeff]*")
_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s,\]]*')
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def split_file(content: bytes) -> Iterator[tuple[int, str | Row]]:
    """The JSON text or the CSV row of each job, with its line."""
    if content.startswith(_WORKBOOKS):
        raise InvalidInput("This is a workbook or an archive. Save it as CSV UTF-8, or unpack it.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problem = "This is not UTF-8 text. Save the file as UTF-8, or as CSV UTF-8."
        raise BadImport([(line, problem)]) from None
    first = _after_space(text, 0)
    if not (first_line := _LINE.match(text, first)):
        raise InvalidInput("The file is empty.")
    spans: Iterator[tuple[int, int]]
    if text[first] == "[":
        spans = _items(text, first)
    elif text[first] != "{":
        yield from split_rows(text)
        return
    elif text.endswith("}", 0, first + len(first_line[0].rstrip())):
        spans = map(re.Match.span, _LINE.finditer(text, first))
    else:
        spans = _objects(text, first)
    line, counted = 1, 0
    for start, end in spans:
        line, counted = line + _breaks(text, counted, start), start
        yield line, text[start:end]


def _after_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _breaks(text: str, start: int, end: int) -> int:
    return (
        text.count("\n", start, end) + text.count("\r", start, end) - text.count("\r\n", start, end)
    )


def _line_at(text: str, at: int) -> int:
    return _breaks(text, 0, at) + 1


def _end_of_value(text: str, at: int) -> int:
    """By its brackets alone, so nothing is built. One that never closes takes all the rest."""
    if not text.startswith(("{", "["), at):
        scalar = _SCALAR.match(text, at)
        return max(scalar.end() if scalar else at, min(at + 1, len(text)))
    # With more brackets than its data and result could hold, it is refused anyway.
    return container_end(text, at, get_config().max_data_bytes * 2 + exactjson.FEW_VALUES)


def _objects(text: str, at: int) -> Iterator[tuple[int, int]]:
    """Objects over several lines each, one after another, as jq prints them."""
    while at < len(text):
        yield at, (end := _end_of_value(text, at))
        at = _after_space(text, end)
        at = _after_space(text, at + text.startswith(",", at))


def _items(text: str, at: int) -> Iterator[tuple[int, int]]:
    """Where each item of the array starts and ends."""
    at = _after_space(text, at + 1)
    more = not text.startswith("]", at)
    while more:
        start, end = at, _end_of_value(text, at)
        if end == len(text):
            _located(text, start)
        yield start, end
        at = _after_space(text, end)
        if more := text.startswith(",", at):
            at = _after_space(text, at + 1)
    if not text.startswith("]", at):
        raise BadImport([(_line_at(text, at), "A comma or the array's closing ] is missing.")])
    if (rest := _after_space(text, at + 1)) < len(text):
        raise BadImport([(_line_at(text, rest), "There is more after the array's closing ].")])


def _located(text: str, start: int) -> None:
    """An item that runs to the end of the file has a fault of its own, which says more."""
    try:
        read_job(text[start:])
    except InvalidInput as error:
        raise BadImport([(_line_at(text, start), str(error))]) from None


def read_job(entry: str | Row) -> dict[str, Any]:
    if not isinstance(entry, str):
        return read_row(entry, COLUMNS)
    try:
        job = exactjson.parse(entry)
    except InvalidInput as error:
        if isinstance(syntax := error.__context__, json.JSONDecodeError):
            below = f", {syntax.lineno - 1:,} further down" if syntax.lineno > 1 else ""
            problem = f"{syntax.msg.removesuffix(' at')} at column {syntax.colno}{below}"
            raise InvalidInput(f"Not valid JSON: {problem}.") from None
        raise
    if not isinstance(job, dict):
        raise InvalidInput('A job must be an object such as {"name": "welcome", "data": {}}.')
    return job
