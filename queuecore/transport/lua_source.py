"""Putting a script together from its files, and tracing each of its lines back to them."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from queuecore.model.names import RESERVED_IDS
from queuecore.model.version import VERSION

LUA = Path(__file__).parents[1] / "lua"
_RESERVED_TABLE = "{" + ", ".join(f"['{name}'] = true" for name in sorted(RESERVED_IDS)) + "}"
# An include, a whole function at the top level, or any other line of code, such as `--#lazy`.
_PART = re.compile(
    r"^--#include (?P<include>\w+)\n|^local function (?P<function>\w+)(?s:.*?)^end\n"
    r"|^(?!--(?!#)).+\n",
    re.MULTILINE,
)


class Part(NamedTuple):
    file: str
    line: int
    text: str
    words: frozenset[str]
    function: str | None
    include: str | None


@cache
def _read(file: str) -> list[Part]:
    source = (LUA / file).read_text("utf-8")
    source = source.replace("@VERSION@", f"queuedeck:{VERSION}")
    source = source.replace("@RESERVED_IDS@", _RESERVED_TABLE)
    parts = []
    for found in _PART.finditer(source):
        line = source.count("\n", 0, found.start()) + 1
        words = frozenset(re.findall(r"\w+", re.sub("-- .*", "", found[0])))
        parts.append(Part(file, line, found[0], words, found["function"], found["include"]))
    return parts


def _expand(parts: list[Part], included: set[str]) -> Iterator[Part]:
    for part in parts:
        if not part.include:
            yield part
        elif part.include not in included:
            included.add(part.include)
            yield from _expand(_read(f"include/{part.include}.lua"), included)


def _without_unused(parts: list[Part]) -> list[Part]:
    """Lua builds each function anew on every call of a script, even one that it never calls."""
    kept: list[Part] = []
    used: set[str] = set()
    for part in reversed(parts):
        if not part.function or part.function in used:
            kept.append(part)
            used |= part.words
    return kept[::-1]


def _reached(parts: list[Part], without: frozenset[str], roots: set[str]) -> set[str]:
    """The names that a script can use if it never calls the functions `without`."""
    functions = {part.function: part for part in parts if part.function}
    reached: set[str] = set()
    words = roots.union(*(part.words for part in parts if not part.function))
    while words := words - reached - without:
        reached |= words
        words = {word for name in words & functions.keys() for word in functions[name].words}
    return reached


def _with_lazy_blocks(parts: list[Part]) -> list[Part]:
    """`--#lazy a b`, after the includes, builds those functions only when one of them is called,
    together with the functions that only they use.
    """
    lines = [part for part in parts if part.text.startswith("--#lazy ")]
    entries = {word for line in lines for word in line.words - {"lazy"}}
    homes: dict[str | None, int] = {}
    for number, line in enumerate(lines):
        reached = _reached(parts, line.words, entries)
        homes |= {p.function: number for p in parts if p.function and p.function not in reached}
    blocks: list[list[Part]] = [[] for _ in lines]
    kept = [line._replace(text=f"local build_{n}\n") for n, line in enumerate(lines)]
    for part in parts:
        if part in lines:
            number = lines.index(part)
            start = f"function build_{number}() build_{number} = nil\n"
            kept += [part._replace(text=start), *blocks[number], part._replace(text="end\n")]
        elif (name := part.function) not in homes:
            kept.append(part)
        elif name in entries:
            build = f"build_{homes[name]}"
            stub = (
                f"local function {name}(...) if {build} then {build}() end return {name}(...) end\n"
            )
            kept.append(part._replace(text=stub))
            blocks[homes[name]].append(part._replace(text=part.text.removeprefix("local ")))
        else:
            blocks[homes[name]].append(part)
    return kept


def _nested_after_base(parts: list[Part]) -> list[Part]:
    """To build a function, Lua searches the enclosing locals for each one that it uses, newest
    first. Those of base.lua are the oldest and the most used, and one level up they need no search.
    """
    cut = max((i + 1 for i, part in enumerate(parts) if part.file == "include/base.lua"), default=0)
    start, end = (parts[-1]._replace(text=text) for text in ("return (function()\n", "end)()\n"))
    return [*parts[:cut], start, *parts[cut:], end]


class Source:
    """A file of `lua/` with its includes, each once."""

    def __init__(self, name: str) -> None:
        header, *body = _read(f"{name}.lua")
        self.writes = "no-writes" not in header.text
        if self.writes and not any(part.include == "classic" for part in body):
            body = [*_read("include/refuse_classic.lua"), *body]
        parts = _with_lazy_blocks(_without_unused(list(_expand(body, set()))))
        self.parts = [header, *_nested_after_base(parts)]
        self.text = "".join(part.text for part in self.parts)

    def place(self, line: int) -> str:
        """The file and line, such as "include/ready.lua:12", of a line of the text."""
        for part in self.parts:
            if line <= (size := part.text.count("\n")):
                break
            line -= size
        return f"{part.file}:{part.line + line - 1}"
