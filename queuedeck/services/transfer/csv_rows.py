"""Reads CSV, as an export writes it or as a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

from queuecore import RawJson
from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.options import OPTIONS
from queuedeck import exactjson
from queuedeck.conf import MIB, get_config
from queuedeck.services.transfer.cells import unguard
from queuedeck.services.transfer.errors import BadImport

MAX_TITLE_LINES = 20
MAX_HEADER_CHARACTERS = 10_000
SPREADSHEET_CELL = 32_767  # Excel cuts a longer one short.
DELIMITERS = ",;\t|"
MAX_LINES = 1_100_000  # More than a spreadsheet has rows.
MAX_ROW_CELLS = 20_000  # More than a spreadsheet has columns.
_FLAGS = {"masked", *(name for name, option in OPTIONS.items() if option.kind == "flag")}
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_FOOTER = re.compile(r"(?i:(?:grand |sub)?totals?:?)|`+")

# A column's name with its text. A cell beyond the header's end has no name.
Row = list[tuple[str, str]]


def split_rows(text: str) -> Iterator[tuple[int, Row]]:
    """Each row that is not empty, with the line on which it starts."""
    lines = _lines(text)
    skipped, delimiter, header = _find_header(lines)
    columns = [_column(cell) for cell in header]
    if twice := next((name for name in columns if name and columns.count(name) > 1), None):
        raise BadImport([(skipped, f"There are two columns called {twice[:100]!r}.")])
    # The limit is the process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    is_padded = all(cell.startswith(" ") for cell in header[1:]) and len(header) > 1
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_padded)
    line, cells_left = skipped + 1, 2 * exactjson.max_values()
    _refuse_long_rows(text, delimiter)
    try:
        for cells in reader:
            # Files that were joined repeat their header.
            if any(map(str.strip, cells)) and [_column(c[:100]) for c in cells] != columns:
                if (cells_left := cells_left - max(len(cells), len(columns))) < 0:
                    raise LimitExceeded(f"A file has at most {2 * exactjson.max_values():,} cells.")
                yield line, list(zip_longest(columns, cells, fillvalue=""))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        problem = f'Not valid CSV: {error}. A quote inside a quoted cell is written "".'
        raise BadImport([(line, problem)]) from None


def _lines(text: str) -> Iterator[str]:
    limit = 2 * get_config().max_data_bytes + MIB  # CSV writes each quote twice.
    if max(map(text.count, "\r\n")) > MAX_LINES:
        raise LimitExceeded(f"A CSV file has at most {MAX_LINES:,} lines.")
    for line in _LINE.finditer(text):
        if line.end() - line.start() > limit:
            raise LimitExceeded(f"A line has at most {limit:,} characters.")
        yield line[0]


def _refuse_long_rows(text: str, delimiter: str) -> None:
    """The reader would first make a list of a row's cells, however many they are."""
    if text.count(delimiter) < MAX_ROW_CELLS:
        return
    mark = re.escape(delimiter)
    cell = rf'(?: *+"(?:[^"]++|"")*+"?)?+[^{mark}\r\n]*+'
    row = rf"{cell}(?:{mark}{cell}){{0,{MAX_ROW_CELLS - 1}}}+"
    if not re.fullmatch(rf"{row}(?:[\r\n]++{row})*+", text):
        raise LimitExceeded(f"A row has at most {MAX_ROW_CELLS:,} cells.")


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip('\ufeff" \t\xa0').lower())


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and cells. A title may stand above it."""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        line = line[:MAX_HEADER_CHARACTERS].rstrip("\r\n")
        delimiter = max(DELIMITERS, key=line.count)
        if "name" in map(_column, cells := line.split(delimiter)):
            return number, delimiter, cells
    problem = "This is not JSON, which starts with { or [, nor CSV with a column called name."
    raise BadImport([(1, problem)])


def read_row(row: Row, columns: frozenset[str]) -> dict[str, Any]:
    """A row as the object that a line of JSON would give. Only `columns` are decoded."""
    job: dict[str, Any] = {}
    for name, cell in row:
        if not name and cell.strip():
            raise InvalidInput(
                "A cell has no column. Put quotes around a cell that holds the delimiter."
            )
        if name:
            text = unguard(cell)
            job[name] = _value(name, text) if name in columns else text
    if "name" in job and "state" not in job:  # Only an export's spaces are surely meant.
        job["name"] = job["name"].strip()
    if _FOOTER.fullmatch(job.get("name", "")) and not dict(row).get("data", "").strip():
        raise InvalidInput("This looks like a footer. Delete it, or if it is a job give it data.")
    return job


def _value(name: str, text: str) -> Any:
    if name == "name":
        return text
    if not (text := text.strip()):
        return RawJson("") if name == "data" else None
    if name in ("data", "opts") or (name == "deduplication" and text.startswith("{")):
        try:
            return RawJson(exactjson.compact(text)) if name == "data" else exactjson.parse(text)
        except InvalidInput as error:
            is_cut = len(text) in (SPREADSHEET_CELL - 1, SPREADSHEET_CELL)
            hint = " A spreadsheet has cut it short: export as JSON Lines." if is_cut else ""
            raise type(error)(f"{name}: {error}{hint}") from None
    if name in _FLAGS:
        flags = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
        return flags.get(text.lower(), text)
    return text.lower() if name in ("state", "backoff_type") else text
