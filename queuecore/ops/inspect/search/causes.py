"""Name the cause of a failure: its type, its message without the variable parts, and its place."""

import hashlib
import re
from functools import lru_cache
from http import HTTPStatus
from typing import NamedTuple

from queuecore.ops.inspect.search.traces import read_trace

KEY_LENGTH = 12
# Characters at each end of a message.
_END_READ = 750
_END_COMPARED = 250
_END_SHOWN = 150
_MAX_SHAPES = 5000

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
PLACEHOLDER = re.compile(f"<(?:{'|'.join(_VARIABLES)})>")
_REPEATS = re.compile(r"(<\w+>)(?:, ?\1)+")
# No pattern above tells long numbers apart by more than their length and first digit.
_LATER_DIGITS = re.compile(r"([0-9])([0-9]{3,})")
_FILLER = "7"  # The digit that status codes have least often.

_TYPE_IN_MESSAGE = re.compile(r"([\w.]*(?:Error|Exception)): ")

_shapes: dict[str, str] = {}  # By key. It only makes a search for a cause quicker.


class Cause(NamedTuple):
    key: str
    type: str
    message: str
    place: str


def find_cause(error: str, trace: str, error_class: str | None = None) -> Cause:
    """The cause of a failure, from its reason, its last trace, and its class if that was stored."""
    raised = read_trace(trace, error, error_class)
    kind = raised.type
    if not kind and error_class is None and (named := _TYPE_IN_MESSAGE.match(error[:100])):
        kind = named[1]
    # Some workers put the type before the message and some do not.
    bare = kind.rpartition(".")[2]
    message = error.removeprefix(f"{kind}: ").removeprefix(f"{bare}: ")
    kind = (kind if bare.lower() == "error" else bare)[:100]  # "struct.error" needs its module.
    member = _generalize_ends(raised.member) if raised.member else None
    cause, shape = _cause(kind, _generalize_ends(message), member, raised.place)
    if len(_shapes) > _MAX_SHAPES:
        _shapes.clear()
    _shapes[cause.key] = shape
    return cause


@lru_cache(maxsize=256)
def _cause(kind: str, message: str, member: str | None, place: str) -> tuple[Cause, str]:
    """With the shape of its own message."""
    shape = _shape(message)
    if member is not None:  # A group's own message says only how many errors it holds.
        message = f"{message} {member}"
    identity = "\n".join([kind, _shape(message), place]).encode(errors="backslashreplace")
    key = hashlib.blake2b(identity, digest_size=KEY_LENGTH // 2).hexdigest()
    if len(message) > 2 * _END_SHOWN:
        start, end = message[:_END_SHOWN].rsplit(" ", 1), message[-_END_SHOWN:].split(" ", 1)
        message = f"{start[0]} … {end[-1]}"
    return Cause(key, kind, message, place), shape


def constant_texts(key: str) -> list[str]:
    """Text that every error of this cause holds, if this process has met the cause lately."""
    return re.split(r"<\w*>?|…", _shapes.get(key, ""))


def _shape(message: str) -> str:
    # The kind of a variable part does not count: now and then a random id is all digits.
    return PLACEHOLDER.sub("<>", message)


def _generalize_ends(message: str) -> str:
    """Libraries wrap one error in another, so what tells two apart often comes last.

    Of a long message only the ends count. They are cut again once their variable parts are gone,
    since those differ in length.
    """
    if len(message) <= 2 * _END_READ:
        start = end = _generalize(message)
        if len(start) <= 2 * _END_COMPARED:
            return start
    else:
        start, end = _generalize(message[:_END_READ]), _generalize(message[-_END_READ:])
    return f"{start[:_END_COMPARED]} … {end[-_END_COMPARED:]}"


def _generalize(message: str) -> str:
    """Messages that differ only in long numbers share the work, unless one of those may stay."""
    general = _replace_variables(_LATER_DIGITS.sub(_filled, message))
    return _replace_variables(message) if _FILLER in general else general


def _filled(number: re.Match[str]) -> str:
    return number[1] + _FILLER * len(number[2])


@lru_cache(maxsize=1024)
def _replace_variables(message: str) -> str:
    return _REPEATS.sub(r"\1", _PARTS.sub(_placeholder, " ".join(message.split())))


def _placeholder(part: re.Match[str]) -> str:
    if part.lastgroup == "code":
        return part[0]
    return f"{part['noun']}<id>" if part["noun"] else f"<{part.lastgroup}>"
