"""Writes the asyncio clients from the blocking ones: `python -m scripts.generate_async`."""

import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "queuecore"
MODULES = ("queue", "connection")
RENAMES = {
    r"\b(Queue|Connection|BaseConnection|Client|Iterator)\b": r"Async\1",
    r"\b([Aa]) (`?Async)": r"\1n \2",
    r"\bqueuecore\.queue\b": "queuecore.async_queue",
    r"\b__(enter|exit)__": r"__a\1__",
    r"(?m)^.*# Sync only\.\n": "",
}
# A call on the client, or on a public method.
BLOCKING_CALL = re.compile(r"\bself\.(_client\.)?[a-z]\w*\(")
METHOD_START = re.compile(r"^(?=    def )", re.MULTILINE)


def _awaited(method: str) -> str:
    method, calls = BLOCKING_CALL.subn(r"await \g<0>", method)
    return method.replace("def ", "async def ", 1) if calls or "def __aenter" in method else method


def generate(module: str) -> str:
    source = (PACKAGE / f"{module}.py").read_text().partition("\n")[2]
    for pattern, replacement in RENAMES.items():
        source = re.sub(pattern, replacement, source)
    header = f'"""Generated from {module}.py by `python -m scripts.generate_async`. Do not edit."""'
    source = f"{header}\n{''.join(map(_awaited, METHOD_START.split(source)))}"
    for task in (["check", "--select", "I", "--fix"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *task, "--stdin-filename", str(target(module))]
        source = subprocess.check_output([*ruff, "--quiet"], input=source, text=True)
    return source


def target(module: str) -> Path:
    return PACKAGE / f"async_{module}.py"


if __name__ == "__main__":
    for name in MODULES:
        target(name).write_text(generate(name))
