"""Values in JSON whose name stands beside them, not over them: pairs and lists of arguments."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from queuecore.jsonspans import Walk, decode_string
from queuecore.masking.commands import Command, secret_start
from queuecore.masking.text import CREDENTIAL_HEADER, NAME_FIELD, VALUE_FIELD, takes_value
from queuecore.masking.values import looks_random

_NAME_FIELD = re.compile(NAME_FIELD, re.I)
_VALUE_FIELD = re.compile(f"{VALUE_FIELD}|old|new", re.I)
# Fields that are a name or a value only beside another: in a JSON Patch, and a Pydantic error.
_ONLY_BESIDE = {"path": "op", "input": "loc"}
_NAME = re.compile(r'"([\w./:\\-]{1,100}+|(?i:[\w ]{1,30} (?:key|password|token|secret|number)))"')
_VARIABLE = re.compile(r"[A-Z0-9]++(?:_[A-Z0-9]++)++")
_IDENTIFIER = re.compile(r"[a-z]{2,}+(?:[A-Z][a-z]++)++")
_NUMBERED = re.compile(r'"[A-Za-z_]++\d\d?"')  # As likely a field ("address1") as a password.
_HEADER_NAME = re.compile(r'"(?:[A-Z][A-Za-z]*+(?:-[A-Z][A-Za-z]*+)++|Cookie|Accept)"')
_ARGUMENTS = re.compile(r"|args|argv|arguments|params|cmd|command|env")
_ROWS = re.compile(r"\[\s*+\[")
MAX_TABLE_DEPTH = 8
_ORDERS = ('"asc"', '"desc"')


class Item(NamedTuple):
    start: int
    token: str  # All of a scalar, or an opening bracket.


class Hit(NamedTuple):
    item: Item
    offset: int = 0  # Where in a string its secret starts.


# Whether a value that starts with this token is secret under this name.
IsSecret = Callable[[str, str], bool]


def may_name(word: str, is_secret: IsSecret) -> bool:
    """Whether this string could make a value beside it secret. In most payloads none can."""
    if word.startswith("-"):
        return True
    return _NAME.fullmatch(f'"{word[:101]}"') is not None and is_secret(word, '"')


def paired_values(text: str, is_secret: IsSecret) -> Iterator[Hit]:
    """For valid JSON text, in no order."""
    around: list[_Record | _Row] = []
    command = Command()  # Its program may be named outside its list of arguments.
    walk = Walk(text)
    for token in walk:
        while len(around) > len(walk.path):
            yield from around.pop().hits()
        key = walk.path[-1] if around else ""
        if around:
            around[-1].add(key, Item(walk.start, token))
        if len(around) > 1 and walk.path[-2] == "loc" and isinstance(around[-2], _Record):
            around[-2].add("loc", Item(walk.start, token))
        if token == "{":
            around.append(_Record(is_secret))
        elif token == "[":
            around.append(_Row(is_secret, key, command))
        elif token[0] == '"':
            command.see(token[1:-1])
    for container in around:
        yield from container.hits()
    if _ROWS.search(text):
        yield from _secret_cells(text, is_secret)


def _secret_cells(text: str, is_secret: IsSecret) -> Iterator[Hit]:
    """In a list of rows, whose columns are named before it or by its first row."""
    named: set[tuple[str | int, ...]] = set()  # The path to a list of names, and a column.
    walk = Walk(text)
    for token in walk:
        if not 2 <= len(walk.path) <= MAX_TABLE_DEPTH or not isinstance(walk.path[-1], int):
            continue
        *table, row, column = walk.path
        item = Item(walk.start, token)
        if row == "columns" or (row == 0 and column):
            name = _name_in(item)
            if name and is_secret(name, '"'):
                named.add((*table, row, column))
        if isinstance(row, int) and token[0] == '"' and token != '""':
            is_listed = (*table[:-1], "columns", column) in named
            if is_listed or (row and (*table, 0, column) in named and _is_random(item)):
                yield Hit(item)


class _Record:
    """An object such as {"name": "DB_PASSWORD", "value": ...}, with its fields in any order."""

    def __init__(self, is_secret: IsSecret) -> None:
        self._is_secret = is_secret
        self._names: list[tuple[str, str]] = []  # Each with its field.
        self._values: list[tuple[str, Item]] = []
        self._absent = set(_ONLY_BESIDE.values())

    def add(self, key: str | int, item: Item) -> None:
        self._absent.discard(key := str(key))
        is_naming = key in ("path", "loc") or _NAME_FIELD.fullmatch(key)
        if key == "input" or _VALUE_FIELD.fullmatch(key):
            self._values.append((key, item))
        elif is_naming and len(self._names) < 8 and (name := _name_in(item)):
            self._names.append((key, name))

    def hits(self) -> Iterator[Hit]:
        names = [name for key, name in self._names if self._counts(key)]
        for key, item in self._values:
            if self._counts(key) and any(self._is_secret(name, item.token) for name in names):
                yield Hit(item)

    def _counts(self, key: str) -> bool:
        return _ONLY_BESIDE.get(key) not in self._absent


class _Row:
    """An array: the arguments of a command, a pair, or names and values in turn."""

    def __init__(self, is_secret: IsSecret, key: str | int, command: Command) -> None:
        self._is_secret = is_secret
        self._nested = isinstance(key, int)
        self._of_headers = isinstance(key, str) and "header" in key[-30:].lower()
        self._of_names = isinstance(key, str) and not _ARGUMENTS.fullmatch(key)
        self._is_command = key in ("argv", "cmd", "command")
        self._command = command
        self._first: list[Item] = []
        self._previous = ""
        self._hits: list[Hit] = []

    def add(self, key: str | int, item: Item) -> None:
        index = int(key)
        if index < 3:
            self._first.append(item)
        word = decode_string(item.token) if item.token[0] == '"' else item.token
        previous, self._previous = self._previous, word
        if item.token in ("{", "["):
            return
        if previous.startswith("-") and self._names_secret(previous, item):
            offset = 0 if takes_value(previous, word) else None
        elif style := self._command.flags.get(previous):
            offset = secret_start(style, word, joined=False)
        elif style := self._command.flags.get(word[:2]):
            offset = secret_start(style, word[2:], joined=True)
            offset = None if offset is None else offset + 2
        else:
            may_follow = index % 2 or (self._is_command and "_" in previous)
            is_value = may_follow and self._names_secret(previous, item) and self._is_value(item)
            offset = 0 if is_value else None
        if offset is not None:
            self._hits.append(Hit(item, offset))

    def hits(self) -> Iterator[Hit]:
        yield from self._hits
        if len(self._first) < 2:
            return
        first, second, *more = self._first
        if (name := _name_in(first)) and self._is_secret(name, second.token):
            # ["password", "email"] is a list of fields, unless it is one of several pairs.
            is_pair = not more and (self._nested or bool(CREDENTIAL_HEADER.fullmatch(name)))
            if is_pair and not name.startswith("-") and second.token.lower() not in _ORDERS:
                yield Hit(second)
        elif not more and (name := _name_in(second)) and self._is_secret(name, first.token):
            is_name = _VARIABLE.fullmatch(name) or CREDENTIAL_HEADER.fullmatch(name)
            if first.token[0] == '"' and (self._nested or is_name) and _is_random(first):
                yield Hit(first)

    def _is_value(self, item: Item) -> bool:
        """Whether what follows a secret's name is its value, and not just another name."""
        if self._of_headers:
            return not _HEADER_NAME.fullmatch(item.token)
        return _is_random(item) and not (self._of_names and _NUMBERED.fullmatch(item.token))

    def _names_secret(self, word: str, item: Item) -> bool:
        return _NAME.fullmatch(f'"{word}"') is not None and self._is_secret(word, item.token)


def _name_in(item: Item) -> str | None:
    name = _NAME.fullmatch(item.token)
    return name[1] if name else None


def _is_random(item: Item) -> bool:
    value = item.token[1:-1]
    return item.token[0] == '"' and looks_random(value) and not _IDENTIFIER.fullmatch(value)
