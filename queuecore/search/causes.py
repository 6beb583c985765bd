"""Name the cause of a failure: its type, its message without the variable parts, and its place."""

import hashlib
import re
from functools import lru_cache
from http import HTTPStatus
from typing import NamedTuple

KEY_LENGTH = 12
_MESSAGE_READ = 1000
_MESSAGE_KEPT = 300
_MESSAGE_COMPARED = 150
_TRACE_READ = 8000
_MOST_SHAPES = 5000

_REFUSALS = [status for status in HTTPStatus if status >= 400]
_SMTP_CODES = [421, 450, 451, 452, 454, 530, 535, 550, 551, 552, 553, 554]
_STATUS = "(?:{})".format("|".join(str(int(code)) for code in [*_REFUSALS, *_SMTP_CODES]))
_PHRASE = "|".join(
    [re.escape(status.phrase) for status in _REFUSALS] + ["Client Error", "Server Error"]
)
_UNIT = r"\ ?(?:ms|s|seconds|bytes|rows|items|records|results|attempts|retries)\b"
_NOUN = r"(?i:user(?:name)?|customer|account|tenant|order|invoice|file|id|slug|sku|email|recipient)"

# Numbers that name the fault. They are what tells HTTP 429 from 500, so they stay.
_CODE = rf"""
    (?: \b(?i:https?(?:/[\d.]+)?|smtp|status|signal|(?:status|exit|response|return|with)[\ _]?code)
        ["']?[\ :=]{{1,3}}-?\d{{1,3}}
      | \b(?i:errno|winerror|sqlstate|err(?:or)?[\ _]?code)["']?[\ :=\[]{{1,3}}-?\d\w{{0,5}}
      | \b(?i:error|returned|responded|response|replied|answered|said|got|received|with|failed
              |upstream|api|server|gateway|code)["']?[\ :=(\[]{{1,3}}{_STATUS}
      | \b{_STATUS}(?=:?\ \(?(?:{_PHRASE}))
      | ^[(\[]?{_STATUS}
      | (?<=:\ ){_STATUS}(?=[\ -][A-Za-z45])
      | (?<=\(){_STATUS}(?=,\ b?["'])
      | \b[45]\.[0-7]\.\d{{1,2}}(?=\ )
      | \b(?:ORA-\d{{5}}|E\d{{4,5}}(?=[\ :][a-z\ ])|P[12]\d{{3}}(?=:))
    ) (?![\w@]|\.\d|{_UNIT})
"""
# In order: the first that fits wins. Each name is the placeholder that takes the text's place.
_VARIABLES = {
    "url": r"\b[a-z][a-z0-9+]{1,15}://[^\s'\"<>)]*[^\s'\"<>).,:;]",
    "email": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*",
    "time": r"\b\d{4}-\d\d-\d\d(?:[T\ ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)?(?!\w)",
    "address": r"""
        \b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?
        | (?<![\w:])\[?(?=[0-9a-f:]*\d)[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}\]?(?::\d+)?(?!\w)
        | (?<![\w.-])(?:[a-z0-9-]+\.)+
          (?:com|net|org|io|dev|app|co|eu|uk|de|fr|cloud|internal|local|example|test|invalid)
          (?::\d+)?(?![\w(]|\.\w)
    """,
    "path": r"(?<![\w/.])(?:[A-Z]:\\|\.{0,2}/)[\w.@%~-][\w.@%~/\\?=&-]*(?<!\.)",
    "n": r"(?<!\w)-?\d+(?:[.,]\d+)*(?=(?:ms|s|[kKMG]i?B)?(?![\w-]))",
    "id": r"""
        (?<![\w-])(?=[\w-]*\d)\w+(?:-\w+)*
        | \b[a-z]{2,8}_(?=[a-z]*[A-Z])[A-Za-z]{8,}\b
        | \b[a-f]{8,}\b
    """,
}
_PARTS = re.compile(
    # Nothing starts inside a word, and testing that first saves most of the time.
    r"(?!(?<=\w)\w|\ )(?:"
    rf"(?P<code>{_CODE}|\b(?i:s3|ec2|utf-?8|sha-?\d{{1,3}}|md5|base64|oauth2|ipv[46]|x509)\b)"
    rf"""|(?P<noun>\b{_NOUN}[\ :=]{{1,2}})(?:'[^']{{1,80}}'|"[^"]{{1,80}}")|"""
    + "|".join(f"(?P<{name}>{pattern})" for name, pattern in _VARIABLES.items())
    + ")",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(f"<(?:{'|'.join(_VARIABLES)})>")
_REPEATS = re.compile(r"(<\w+>)(?:, ?\1)+")

_PYTHON_FRAME = re.compile(r'^[ |]+File "([^"\n]+)", line \d+, in (.+)$', re.MULTILINE)
_PYTHON_TYPE = re.compile(r"^(?: *\| )?([A-Za-z_][\w.<>]*)(?::|\r?$)", re.MULTILINE)
_JAVASCRIPT_FRAME = re.compile(
    r"^ +at (?:async )?(?:([^(\n]+) \()?([^\n]+?):\d+:\d+\)?\r?$", re.MULTILINE
)
_JAVASCRIPT_TYPE = re.compile(r"([A-Za-z_$][\w$.]*(?: \[\w+\])?)(?::|\r?\n|$)")
_TYPE_IN_MESSAGE = re.compile(r"([\w.]*(?:Error|Exception)): ")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|[/\\]lib[/\\]python|node_modules|[/\\]queuecore[/\\]"
    r"|^(?:node:|internal/|<)"
)

_shapes: dict[str, str] = {}  # By key. It only makes a search for a cause quicker.


class Cause(NamedTuple):
    key: str
    type: str
    message: str
    place: str


def find_cause(error: str, trace: str) -> Cause:
    """The cause of a failure, from its reason and the trace of its last attempt."""
    kind, place = _read_trace(trace)
    if not kind and (named := _TYPE_IN_MESSAGE.match(error[:100])):
        kind = named[1]
    # Some workers put the type before the message and some do not.
    message = error[:_MESSAGE_READ].removeprefix(f"{kind}: ")
    bare = kind.rpartition(".")[2]
    kind = (kind if bare.lower() == "error" else bare)[:100]  # "struct.error" needs its module.
    message = _generalize(message.removeprefix(f"{bare}: "))
    # The kind of a variable part does not count: now and then a random id is all digits.
    shape = _PLACEHOLDER.sub("<>", message)[:_MESSAGE_COMPARED]
    identity = "\n".join([kind, shape, place]).encode(errors="backslashreplace")
    key = hashlib.blake2b(identity, digest_size=KEY_LENGTH // 2).hexdigest()
    if len(_shapes) > _MOST_SHAPES:
        _shapes.clear()
    _shapes[key] = shape
    return Cause(key, kind, message, place)


def constant_texts(key: str) -> list[str]:
    """Text that every error of this cause holds, if this process has met the cause lately."""
    return re.split(r"<\w*>?", _shapes.get(key, ""))


@lru_cache(maxsize=256)
def _generalize(message: str) -> str:
    pattern = _PARTS.sub(_placeholder, " ".join(message.split()))
    return _REPEATS.sub(r"\1", pattern)[:_MESSAGE_KEPT]


def _placeholder(part: re.Match[str]) -> str:
    if part.lastgroup == "code":
        return part[0]
    return f"{part['noun']}<id>" if part["noun"] else f"<{part.lastgroup}>"


def _read_trace(trace: str) -> tuple[str, str]:
    """The error's type and place. The frames are cut out, since those repeat from job to job."""
    last = trace.rpartition("Traceback (most recent call last):")[2]
    if (frame := last.rfind('  File "')) >= 0 and (end := last.find("\n", frame)) >= 0:
        kind = _PYTHON_TYPE.search(last, end, end + _TRACE_READ)
        return kind[1] if kind else "", _python_place(last[:end][-_TRACE_READ:])
    kind = _JAVASCRIPT_TYPE.match(trace[:200])
    first = trace.rfind("\n", 0, max(trace.find("  at "), 0)) + 1
    return kind[1] if kind else "", _javascript_place(trace[first : first + _TRACE_READ])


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
    return (f"{function} in {file}" if function else file)[:_MESSAGE_KEPT]
