"""Read a stack trace: which error it reports, and where that was raised."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from queuecore.model import error_classes
from queuecore.model.job import Job

MAX_PLACE = 300
_FRAMES_READ = 8000
_REASON_COMPARED = 2000

_CHAIN = (
    "During handling of the above exception, another exception occurred:\n\n",
    "The above exception was the direct cause of the following exception:\n\n",
)
_HEADER = "Traceback (most recent call last):\n"
# A stack's frames, and the line after them. In an exception group each line has a margin.
_PYTHON_STACK = re.compile(
    r'^(?P<frames>(?P<margin> +\| |)  File ".*\n(?:(?P=margin)  .*\n)*+)?'
    r"(?(frames)(?P=margin)|(?: +\| ))(?P<line>(?P<type>[A-Za-z_][\w.<>]*)(?::.*)?)$",
    re.MULTILINE,
)
_PYTHON_FRAME = re.compile(r'^[ |]+File "([^"\n]+)", line \d+, in (.+)$', re.MULTILINE)
_JAVASCRIPT_FRAME = re.compile(
    r"^ +at (?:async )?(?:([^(\n]+) \()?([^\n]+?):\d+:\d+\)?$", re.MULTILINE
)
_LEADING_TYPE = re.compile(r"([A-Za-z_$][\w$.]*(?: \[\w+\])?)(?::|$)")
_IMPLIED_MODULE = re.compile(r"^(?:builtins|__main__)\.")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|[/\\]lib[/\\]python|node_modules|[/\\]queuecore[/\\]"
    r"|^(?:node:|internal/|<)"
)


class Raised(NamedTuple):
    type: str
    headline: str  # The line that names it, such as "ValueError: bad zip".
    place: str
    member: str = ""  # For an exception group, the headline of its last member.


class _Candidate(NamedTuple):
    type: str
    start: int  # Of its headline.
    frames: str | None  # None where no Python stack comes before it.
    is_quoted: bool = False
    in_group: bool = False


def read_traces(job: Job, scrub: Callable[[str], str]) -> Iterator[tuple[str, Raised]]:
    """Each kept trace, scrubbed of secrets, with the error that it reports. Oldest first."""
    traces = job.traces
    for number, stored in enumerate(traces, 1):
        trace, reason = scrub(stored), scrub(job.error or "") if number == len(traces) else ""
        yield trace, read_trace(trace, reason, error_classes.find(job.fields, stored))


def read_trace(trace: str, reason: str = "", error_class: str | None = None) -> Raised:
    """`error_class` is what the job's worker stored, if anything. It outranks the text."""
    trace = trace.replace("\r\n", "\n")
    known = _IMPLIED_MODULE.sub("", error_class) if error_class else ""
    candidates = list(_candidates(trace))
    if error_class == "" or not candidates:
        return Raised(known, _line(trace, 0), "")
    chosen = _choose(candidates, trace, reason, known) if candidates[1:] else candidates[0]
    innermost = candidates[-1] if chosen.in_group else chosen
    if innermost.frames is None:
        first = trace.rfind("\n", 0, max(trace.find("  at "), 0)) + 1
        place = _javascript_place(trace[first : first + _FRAMES_READ])
    else:
        place = _python_place((innermost.frames or chosen.frames or "")[-_FRAMES_READ:])
    member = "" if innermost is chosen else _line(trace, innermost.start)
    return Raised(known or chosen.type, _line(trace, chosen.start), place, member)


def _choose(candidates: list[_Candidate], trace: str, reason: str, known: str) -> _Candidate:
    """A message can quote other traces. The true headline is the one that the reason follows."""
    reason = reason[:_REASON_COMPARED].replace("\r\n", "\n")
    return max(
        reversed(candidates),
        key=lambda found: (
            found.type == known,
            bool(reason) and trace.startswith((f"{found.type}: {reason}", reason), found.start),
            not found.is_quoted,
        ),
    )


def _line(text: str, start: int) -> str:
    end = text.find("\n", start)
    return text[start:] if end < 0 else text[start:end]


def _candidates(trace: str) -> Iterator[_Candidate]:
    """Every line that may name the error, in order."""
    if not trace.startswith(_HEADER) and (leading := _LEADING_TYPE.match(_line(trace[:200], 0))):
        yield _Candidate(leading[1], 0, None)
    for stack in _PYTHON_STACK.finditer(trace) if '  File "' in trace else ():
        header = stack.start() - len(_HEADER)
        if in_group := stack["margin"] != "":
            is_quoted = stack["margin"] != "  | "  # A member, which is indented further.
        else:
            is_quoted = (
                header > 0
                and trace.startswith(_HEADER, header)
                and not trace.endswith(_CHAIN, 0, header)
            )
        frames = stack["frames"] or ""
        yield _Candidate(stack["type"], stack.start("line"), frames, is_quoted, in_group)


@lru_cache(maxsize=256)
def _python_place(frames: str) -> str:
    return _place(_PYTHON_FRAME.findall(frames)[::-1])


@lru_cache(maxsize=256)
def _javascript_place(frames: str) -> str:
    return _place([(path, function) for function, path in _JAVASCRIPT_FRAME.findall(frames)])


def _place(frames: list[tuple[str, str]]) -> str:
    """The first frame, from the innermost on, that is the application's own code.

    Folders and line numbers are left out, so that a cause keeps its key across deploys.
    """
    if not frames:
        return ""
    path, function = next((f for f in frames if not _LIBRARY.search(f[0])), frames[0])
    file = path.replace("\\", "/").rpartition("/")[2]
    function = function.strip().partition(" [as ")[0]
    return (f"{function} in {file}" if function else file)[:MAX_PLACE]
