"""Where a value in text ends, and whether it can be a secret at all.

A reader either looks at a bounded slice, or returns all that it has passed over, and its caller
goes on from there. That keeps the work linear.
"""

import re
from functools import cache

from queuecore.model.masking.names import one_of

Place = tuple[int, int]

OPENING_QUOTE = re.compile(r"""(?:[bfru$]|rb)?(\\{0,7}+)(\"{3}|'{3}|["'`]|&quot;|&#x27;|%22)""")
OPENING_BRACKET = re.compile(r"""[\[{(](?=\s{0,200}+(?:b?\\*+["'\[{(]|\w{1,40}+: |B[a-z]{4,5} ))""")
_BRACKET = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|([\[{(])|([\]})])""", re.S)
# Punctuation that ends a word belongs to the sentence or the list around it.
WORD_END = re.compile(
    r"""\s|[;&,](?=[\w.\[\]%-]{1,40}+=)|\\?["'][,:)\]}]|\\[nr]"""
    r"""|[,;)\]}>"'`]{1,5}+\.?(?!\S)|\.(?!\S)|\Z"""
)
_NOTHING = one_of("true false null none nil undefined yes no on off")
_PLACEHOLDER = re.compile(
    rf"""(?:(?i:{_NOTHING}|\[(?:masked|redacted|filtered|hidden)\]|redacted|x{{3,40}}+)
    |\$\{{\{{[^{{}}]{{1,80}}+\}}\}} | \{{\{{[^{{}}]{{1,80}}+\}}\}}  # Templates
    |\$\{{[\w.]{{1,80}}+\}} | \{{[A-Za-z_.]{{0,80}}+\}} | \$\([^()]{{1,80}}+\)
    |\$[A-Z][A-Z_]{{2,80}}+ | \$\d | %[A-Z_]{{2,80}}+% | %s | %\(\w{{1,80}}+\)s | :[a-z_]{{1,40}}+
    |<[A-Za-z _-]{{1,80}}+> | [*•.?]{{1,80}}+ | \[\] | [=}}\])<] | </\w{{1,9}}>
    )(?:[,;)\]}}>"'`\\.]{{0,5}}+(?!\S)|[;&,]\w|\\?["'][,:)\]}}])""",
    re.VERBOSE,
)
_PROSE = one_of(
    """a an the is are was were be been has have had must should can cannot could may will would
    does did do not no too this that it its of to for from in with or and if you your please see
    required missing invalid expired incorrect wrong empty unknown revoked denied failed failure
    mismatch malformed bad unable unauthorized forbidden rejected refused error ok valid accepted
    changed updated reset set unset expected found provided needed enabled disabled optional field
    option flag argument token timeout timed string str int basic bearer oauth ldap"""
)
_COMMON_WORD = re.compile(rf"{_PROSE}[.,;:!)'\"]{{0,3}}+(?!\S)", re.I)
_SENTENCE = re.compile(rf"(?:[a-z']{{1,20}}+ ){{0,2}}{_COMMON_WORD.pattern}", re.I)
_PLAIN = re.compile(r"[A-Z]?[a-z]*+(?:[ _./:-]{1,3}[A-Z]?[a-z]++)*+|[A-Z_]++")


def is_placeholder(text: str, at: int) -> bool:
    """Whether the value is `None`, `${NAME}`, `****` or the like."""
    return _PLACEHOLDER.match(text, at) is not None


def is_sentence(text: str, at: int) -> bool:
    """Whether ordinary words follow, as in "password: must not be empty"."""
    return _SENTENCE.match(text, at) is not None


def is_common_word(text: str, at: int) -> bool:
    return _COMMON_WORD.match(text, at) is not None


def looks_random(value: str) -> bool:
    """Whether it is more than words or a name, as generated secrets and most passwords are."""
    return len(value) > 2 and not _PLAIN.fullmatch(value[:200])


def read_quoted(text: str, at: int) -> Place | None:
    """What stands between quotes. A text that was cut short has it run to its end."""
    if not (opening := OPENING_QUOTE.match(text, at)):
        return None
    inside = _inside(opening[1], opening[2]).match(text, opening.end())
    return inside.span() if inside else None


@cache
def _inside(escape: str, quote: str) -> re.Pattern[str]:
    if escape or len(quote) > 1:
        return re.compile(rf".*?(?=(?<!\\){re.escape(escape)}{quote}|\Z)", re.S)
    return re.compile(rf"(?:[^{quote}\\]++|\\.?|{quote}{quote})*+", re.S)


def read_brackets(text: str, at: int) -> Place:
    depth = 0
    for token in _BRACKET.finditer(text, at):
        depth += bool(token[1]) - bool(token[2])
        if not depth:
            return at, token.end()
    return at, len(text)


def read_until(text: str, at: int, end: re.Pattern[str]) -> Place:
    found = end.search(text, at)
    return at, at + len(text[at : found.start() if found else None].rstrip())


def read_word(text: str, at: int) -> Place:
    """One argument of a command. A placeholder is read as empty."""
    quoted = read_quoted(text, at)
    if is_placeholder(text, quoted[0] if quoted else at):
        return (quoted[1], quoted[1]) if quoted else (at, at)
    return quoted or read_until(text, at, WORD_END)
