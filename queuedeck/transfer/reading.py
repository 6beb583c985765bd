"""Splits an uploaded file into jobs, each with the line on which it starts."""

import json
import re
from collections.abc import Iterator
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.options import FAILURE_FLAGS, long_names
from queuedeck import exactjson
from queuedeck.masking import MASK, has_masks
from queuedeck.transfer.writing import FIELDS, UNREADABLE

SHOWN_PROBLEMS = 5

_LINE = re.compile(r"\S[^\r\n]*")
_SPACE = re.compile(r"\s*")
_SKIPPER = json.JSONDecoder(parse_int=len, parse_float=len)

_HISTORY = set(FIELDS) - {"name", "data", "opts", "priority", "run_at"} | {UNREADABLE}
# These tie a job to a parent, a scheduler or a moment of its first life.
_BOUND_OPTIONS = {
    *("parent", "repeat", "repeatJobKey", "prevMillis", "timestamp", "delay", "runAt"),
    *("taskTimes", "priority", "band", *FAILURE_FLAGS.values()),
    *long_names(dict.fromkeys(FAILURE_FLAGS.values())),
}


class BadImport(InvalidInput):
    """A file with bad lines. `problems` has the number and the fault of each."""

    def __init__(self, problems: list[tuple[int, str]]) -> None:
        shown = " ".join(f"Line {line}: {text}" for line, text in problems[:SHOWN_PROBLEMS])
        more = " Further lines are bad too." if problems[SHOWN_PROBLEMS:] else ""
        super().__init__(f"Nothing was imported. {shown}{more}")
        self.problems = problems


def split_file(content: bytes) -> Iterator[tuple[int, str]]:
    """The JSON text of each job of JSON Lines or a JSON array, with its line."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadImport([(line, "This is not UTF-8 text. Save the file as UTF-8.")]) from None
    first = _after_space(text, 0)
    if first == len(text):
        raise InvalidInput("The file is empty.")
    if text[first] not in "[{":
        hint = (
            f"The file starts with {text[first]!r}, not with the {{ or [ of JSON. "
            "Headings, comments and CSV cannot be imported."
        )
        raise BadImport([(_line_at(text, first), hint)])
    spans = _items(text, first) if text[first] == "[" else map(re.Match.span, _LINE.finditer(text))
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


def _items(text: str, at: int) -> Iterator[tuple[int, int]]:
    """Where each item of the array starts and ends."""
    at = _after_space(text, at + 1)
    more = not text.startswith("]", at)
    while more:
        try:
            _, end = _SKIPPER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise BadImport([(_line_at(text, error.pos), _not_json(error))]) from None
        except RecursionError:
            raise BadImport([(_line_at(text, at), str(exactjson.too_deep()))]) from None
        yield at, end
        at = _after_space(text, end)
        if more := text.startswith(",", at):
            at = _after_space(text, at + 1)
    if not text.startswith("]", at):
        raise BadImport([(_line_at(text, at), "A comma or the array's closing ] is missing.")])
    if (rest := _after_space(text, at + 1)) < len(text):
        raise BadImport([(_line_at(text, rest), "There is more after the array's closing ].")])


def _not_json(error: json.JSONDecodeError) -> str:
    return f"Not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."


def read_job(text: str) -> dict[str, Any]:
    """The arguments for adding one job, whether it was written by hand or by an export."""
    if text.strip() == "{":
        raise InvalidInput("Write each job on one line, or put the jobs in a JSON array.")
    try:
        job = exactjson.parse(text)
    except InvalidInput as error:
        if isinstance(syntax := error.__context__, json.JSONDecodeError):
            raise InvalidInput(_not_json(syntax)) from None
        raise
    if not isinstance(job, dict):
        raise InvalidInput('A job must be an object such as {"name": "welcome", "data": {}}.')
    new: dict[str, Any] = _as_new(job) if "state" in job and "id" in job else job
    payload = exactjson.render([new.get("data"), new.get("opts")])
    if has_masks(payload) or (job.get("masked") is True and MASK in payload):
        raise InvalidInput(
            f"This job holds {MASK} in place of a secret. "
            "Export it with its secrets revealed, or fill in the real value."
        )
    return new


def _as_new(job: dict[str, Any]) -> dict[str, Any]:
    """An exported job, without what belongs to its first life."""
    if isinstance(job.get(UNREADABLE), dict) and {"data", "opts"} & job[UNREADABLE].keys():
        raise InvalidInput("This job could not be read when it was exported.")
    new = {name: value for name, value in job.items() if name not in _HISTORY}
    if isinstance(opts := new.get("opts"), dict):
        new["opts"] = {name: value for name, value in opts.items() if name not in _BOUND_OPTIONS}
        if "repeatJobKey" in opts or "parent" in opts or "repeat" in opts:
            new["opts"].pop("jobId", None)
    if new.get("priority") == 0:
        del new["priority"]
    return new
