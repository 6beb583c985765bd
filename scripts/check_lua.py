"""Runs luacheck on each script as Redis gets it, since includes share their locals.

Usage: python -m scripts.check_lua
"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from queuecore.transport.lua_source import LUA, Source

GLOBALS = ("redis", "cjson", "cmsgpack", "KEYS", "ARGV")
OPTIONS = ("--std=lua51", "--formatter=plain", "--codes", "--no-max-line-length")
_WARNING = re.compile(r"(?P<script>\w+):(?P<line>\d+):\d+: (?P<text>.*)")
_UNUSED = ("(W211)", "(W241)")


def find_problems() -> list[str]:
    sources = {path.stem: Source(path.stem) for path in LUA.glob("*.lua")}
    with TemporaryDirectory() as folder:
        for name, source in sources.items():
            Path(folder, name).write_text(source.text, "utf-8")
        command = ["luacheck", *sources, *OPTIONS, "--read-globals", *GLOBALS]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    if done.returncode > 2:  # Lower codes stand for warnings and syntax errors.
        sys.exit(f"luacheck failed: {done.stdout}")

    scripts_of: dict[tuple[str, str], set[str]] = {}
    for found in _WARNING.finditer(done.stdout):
        place = sources[found["script"]].place(int(found["line"]))
        text = re.sub(r" on line \d+", "", found["text"])
        scripts_of.setdefault((place, text), set()).add(found["script"])

    def users_of(place: str) -> set[str]:
        file = place.partition(":")[0]
        return {name for name, one in sources.items() if any(p.file == file for p in one.parts)}

    # What an include declares is unused only if no script uses it.
    problems = [
        f"{place}: {text}"
        for (place, text), scripts in scripts_of.items()
        if not text.startswith(_UNUSED) or scripts == users_of(place)
    ]
    return sorted(problems + _unused_functions(list(sources.values())))


def _unused_functions(sources: list[Source]) -> list[str]:
    """A script leaves these out, so luacheck never sees them."""
    used = {(part.file, part.function) for source in sources for part in source.parts}
    return [
        f"{file}: unused function '{function}'"
        for path in LUA.rglob("*.lua")
        for function in re.findall(r"(?m)^local function (\w+)", path.read_text("utf-8"))
        if (file := path.relative_to(LUA).as_posix(), function) not in used
    ]


if __name__ == "__main__":
    sys.exit("\n".join(find_problems()) or None)
