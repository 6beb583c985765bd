"""Turn what was typed in the search box into terms, or say what is wrong with it."""

import difflib
import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from decimal import Decimal

from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.options import check_priority, parse_priority
from queuecore.model.parsing import parse_duration, parse_instant, parse_integer
from queuecore.model.parsing.numbers import refuse_ambiguous
from queuecore.ops.inspect.search import terms
from queuecore.ops.inspect.search.causes import KEY_LENGTH
from queuecore.ops.inspect.search.folding import fold
from queuecore.ops.inspect.search.terms import Subject, Term

MAX_CHARACTERS = 1000
MAX_TERMS = 20

HELP = [
    ("smtp timeout", "Both words, in the id, name, data or error, in any letter case"),
    ('"connection reset"', "The phrase"),
    ("-timeout", "Without it; works on every term"),
    ("id:1234", "The job with exactly this id"),
    ("name:welcome", "The name contains it; name:=welcome for the whole name"),
    ("error:429", "An attempt's error, with its type, contains it"),
    ("worker:web-1", "The name of the worker contains it"),
    ("data.customer.id:42", "The value at this path is 42"),
    ("data.to:*@example.com", "The value ends with it; * may stand at either end, or alone"),
    ("data.total:>=100", "The value is a number of at least 100"),
    ("attempts:>2", "Attempts made; also <, >=, <= or a plain number"),
    ("priority:<10", "The priority, where 0 is none"),
    ("after:2h", "Finished, or else created, in the last two hours; also s, m, d, w"),
    ("before:2027-01-31T09:00", "The same, before a date or time"),
]

_TEXT_FIELDS = {"name": ("name",), "error": (terms.ERROR, terms.TRACES), "worker": ("pb",)}
_NUMBER_FIELDS = {"attempts": "atm", "priority": "priority"}
_QUALIFIERS = ["id", *_TEXT_FIELDS, *_NUMBER_FIELDS, "after", "before", "cause", "data"]
_FREE_TEXT_FIELDS = (terms.ID, "name", "data", terms.ERROR)
_OUTSIDE = ("queue", "state", "status")
# A year, which no unit follows.
_DATE = re.compile(r"(?<![0-9.,])(?:[0-9]{4}){1,2}(?:$|[-/,T]| [0-9]| at |W[0-9])")

_TERM = re.compile(
    r"""
    (?P<minus>-(?=\S))?
    (?: (?P<compared>data\.[^\s:"<>=!]+|attempts|priority) (?::|\s*) (?P<sign>[<>=!]=|[<>=]) \s*
      | (?P<qualifier>[a-z][a-z_]*|data\.[^\s:"]*):(?P<comparison>[<>]=?|=)? )?
    (?: "(?P<quoted>(?:[^"\\]|\\.)*+)"(?!\S) | (?P<bare>\S*) )
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
# What goes on after a space, and still belongs to the value of after: or before:.
_UNIT = r"(?:s|m|h|d|w|(?:sec|second|min|minute|hr|hour|day|week|month|year)s?)"
_REST_OF_TIME = re.compile(
    rf"""
    (?: \s+ (?: \d\d?(?:[:.]\d\d){{1,2}}(?:[.,]\d+)?(?:[ap]m|z|[+-][\d:]+)? | \d\d?\s?[ap]m | [ap]m
              | (?:utc|gmt)(?:[+-][\d:]+)? | [+-]\d\d:\d\d | \+\d{{4}}
              | (?-i:[ECMP][SD]T|[CEW]ES?T|[BIJK]ST|AE[SD]T|MSK|Z)
              | (?:africa|america|asia|atlantic|australia|europe|pacific)/\S+
              | (?:\d+\s?)?{_UNIT} | ago )
        (?!\S) )*
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A message rather than a query: it starts with an error's type, or is punctuated like a sentence.
_MESSAGE = re.compile(
    r"\A\s*[\w.]*\w(?:Error|Exception):? |\A\s*Error: |…|\S\s+\S+[:,.]\s+\S|\S\s.*[(\[{]"
)
# Reading traces costs Redis several times the rest, so free text does it only if it names a type
# of error, or comes from the failures page.
_NAMES_AN_ERROR = re.compile(
    rf"(?i:error|exception)|[\w\]]:(?!\S)|\A\W?[A-Z][a-z]*[A-Z]\w+\s|{terms.GENERALIZED.pattern}"
)
_SPACE = re.compile(r"\s*")
# Phones and chat programs put these in the place of straight quotes.
_CURLY_QUOTES = re.compile(r'"(?:[^"\\]|\\.)*+"|(?<![^\s:=-])[“„]([^“”"\\]*)[”“](?!\S)')


@dataclass(frozen=True)
class Query:
    """Terms that must all hold."""

    terms: tuple[Term, ...] = ()
    # The whole query, if it is one piece of free text: a job of that id is the likeliest answer.
    likely_id: str | None = None

    def matches(self, subject: Subject) -> bool:
        return all(term.holds(subject) for term in self.terms)

    @property
    def exact_id(self) -> str | None:
        return next((term.id for term in self.terms if isinstance(term, terms.Id)), None)

    def may_match(self, state: str) -> bool:
        return state == "failed" or not any(isinstance(term, terms.Caused) for term in self.terms)


def quote(text: str) -> str:
    """The text as a value that means only itself."""
    if re.fullmatch(r"\w[\w.@-]*", text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def parse(text: str, now: datetime | None = None, zone: tzinfo = UTC) -> Query:
    """Read a query. `now` anchors times such as 2h; `zone` applies to times with no offset."""
    if len(text) > MAX_CHARACTERS:
        raise LimitExceeded(f"A search is limited to {MAX_CHARACTERS:,} characters.")
    if re.search("[\ud800-\udfff]", text):
        raise InvalidInput("The search holds a broken Unicode character.")
    text = _CURLY_QUOTES.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)
    try:
        return _parse_terms(text, now, zone)
    except InvalidInput:
        if not _is_pasted(text):
            raise
    return Query(tuple(_free_text(word, True) for word in dict.fromkeys(text.split())))


def _is_pasted(text: str) -> bool:
    """An error copied from a page need not be a valid query. It is then taken word for word."""
    qualified = (
        token
        for token in _TERM.finditer(text)
        if _qualifier(token).partition(".")[0] in _QUALIFIERS and token["bare"] != ""
    )
    return bool(_MESSAGE.search(text)) and not any(qualified)


def _free_text(value: str, with_traces: bool) -> terms.Text:
    fields = (*_FREE_TEXT_FIELDS, terms.TRACES) if with_traces else _FREE_TEXT_FIELDS
    # A page ends a text that it has cut with an ellipsis.
    return terms.Text(fields, fold(value.removesuffix("…") or value))


def _parse_terms(text: str, now: datetime | None, zone: tzinfo) -> Query:
    verbatim = terms.Text(_TEXT_FIELDS["error"], fold(" ".join(text.split()).removesuffix("…")))
    with_traces = bool(_NAMES_AN_ERROR.search(text))
    found: list[Term] = []
    likely_id = None
    at = 0
    while (at := _matched(_SPACE, text, at).end()) < len(text):
        token = _matched(_TERM, text, at)
        at = token.end()
        qualifier, comparison, value = _parts(token)
        if qualifier in ("after", "before") and token["bare"]:
            rest = _matched(_REST_OF_TIME, text, at)
            at, value = rest.end(), re.sub(r"(?i) ago$", "", " ".join((value + rest[0]).split()))
        is_negated = bool(token["minus"]) != (comparison == "!=")
        comparison = "=" if comparison in ("==", "!=") else comparison
        if qualifier:
            term = _qualified(qualifier, comparison, value, token["quoted"] is not None, now, zone)
        else:
            term = _free_text(value, with_traces)
        likely_id = None if found or qualifier or token["minus"] else value
        found.append(terms.Not(term, verbatim if found else None) if is_negated else term)
    if len(found) > MAX_TERMS:
        raise LimitExceeded(
            f"A search is limited to {MAX_TERMS} terms. Put a long message in quotes."
        )
    return Query(tuple(found), likely_id)


def _matched(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    found = pattern.match(text, at)
    assert found, "these patterns match anywhere"
    return found


def _qualifier(token: re.Match[str]) -> str:
    """In lower case but for the keys of a path. Empty for a word such as `TypeError:`."""
    written = token["qualifier"] or token["compared"] or ""
    name, dot, path = written.partition(".")
    is_meant = name.lower() in (*_QUALIFIERS, *_OUTSIDE) and token["bare"] != ""
    return name.lower() + dot + path if name.islower() or is_meant else ""


def _parts(token: re.Match[str]) -> tuple[str, str, str]:
    """The qualifier (empty for free text), the comparison and the value."""
    qualifier, bare = _qualifier(token), token["bare"]
    whole = token[0].removeprefix(token["minus"] or "")
    if token["qualifier"] and (not qualifier or whole == "error:"):
        return "", "", whole
    if qualifier and qualifier.partition(".")[0] not in _QUALIFIERS:
        # An address, a scheduler run's id, or a word of a pasted message that ends in a colon.
        is_text = qualifier in ("repeat", "localhost")
        if bare is not None and (not bare or bare.startswith("//") or is_text):
            return "", "", whole
        raise InvalidInput(_unknown_qualifier(qualifier, whole))
    if bare is None:
        value = re.sub(r'\\(["\\])', r"\1", token["quoted"])
    elif bare.startswith('"'):
        raise InvalidInput(
            f"The quote in {whole} must be closed at the end of a term. "
            'Inside quotes, write a quote as \\".'
        )
    else:
        value = bare
    if not value and not (bare is None and qualifier.startswith("data")):
        if qualifier:
            raise InvalidInput(f"{qualifier}: needs a value, with no space after the colon.")
        raise InvalidInput("There is nothing between the quotes.")
    if not qualifier and bare in ("AND", "OR"):
        raise InvalidInput(
            f"{bare} is not an operator: every term must match. To find the word, quote it."
        )
    return qualifier, token["comparison"] or token["sign"] or "", value


def _unknown_qualifier(qualifier: str, whole: str) -> str:
    if qualifier in _OUTSIDE:
        advice = "Choose the queue and the state outside the search."
    elif close := difflib.get_close_matches(qualifier, _QUALIFIERS, 1, 0.7):
        advice = f"Did you mean {close[0]}:?"
    else:
        advice = f"For a field of the job's data, write data.{whole}."
    return f"{qualifier}: is not a qualifier. {advice} To find this text, write {quote(whole)}."


def _qualified(
    qualifier: str, comparison: str, value: str, quoted: bool, now: datetime | None, zone: tzinfo
) -> Term:
    if qualifier in _NUMBER_FIELDS:
        return _number_term(qualifier, comparison, value)
    if qualifier.startswith("data."):
        return _data_term(qualifier, comparison, value, quoted)
    if comparison not in ("", "="):
        raise InvalidInput(
            f"{qualifier}: cannot be compared with {comparison}. If that is part of the text, "
            f"write {qualifier}:{quote(comparison + value)}."
        )
    if qualifier == "id":
        return terms.Id(value)
    if qualifier == "cause":
        if not re.fullmatch(f"[0-9a-f]{{{KEY_LENGTH}}}", value):
            raise InvalidInput(
                "cause: takes the key of a group on the failures page. For text, use error:."
            )
        return terms.Caused(value)
    if qualifier in ("after", "before"):
        ms = _instant_ms(qualifier, value, now or datetime.now(UTC), zone)
        ends = (ms, math.inf) if qualifier == "after" else (-math.inf, ms - 1)
        return terms.Between("time", *ends)
    return terms.Text(_TEXT_FIELDS.get(qualifier, ("data",)), fold(value), whole=comparison == "=")


def _number_term(qualifier: str, comparison: str, value: str) -> Term:
    try:
        number = (
            check_priority(parse_priority(value))
            if qualifier == "priority"
            else parse_integer(value)
        )
    except InvalidInput as error:
        raise InvalidInput(
            f"{qualifier}: takes a whole number, as in {qualifier}:>2. {error}"
        ) from None
    low = {">": number + 1, "<": -math.inf, "<=": -math.inf}.get(comparison, number)
    high = {"<": number - 1, ">": math.inf, ">=": math.inf}.get(comparison, number)
    return terms.Between(_NUMBER_FIELDS[qualifier], low, high)


def _data_term(qualifier: str, comparison: str, value: str, quoted: bool) -> Term:
    path = tuple(re.sub(r"\[(\d+)\]", r".\1", qualifier).split(".")[1:])
    if not all(path):
        raise InvalidInput(f"{qualifier}: has an empty key. Write it like data.customer.id:42.")
    if comparison not in ("", "="):
        refuse_ambiguous(value)
        if not terms.NUMBER.fullmatch(value):
            raise InvalidInput(f"{qualifier}:{comparison} takes a number, not {value!r}.")
        return terms.DataNumber(path, comparison, Decimal(value))
    if quoted or comparison:
        return terms.DataText(path, fold(value))
    folded = fold(value.strip("*"))
    return terms.DataText(path, folded, value.startswith("*"), value.endswith("*"))


def _instant_ms(qualifier: str, value: str, now: datetime, zone: tzinfo) -> int:
    try:
        if _DATE.search(value):
            return round(parse_instant(value, zone).timestamp() * 1000)
        return round(now.timestamp() * 1000) - parse_duration(value)
    except InvalidInput as error:
        raise InvalidInput(
            f"{qualifier}: takes a date (2027-01-31), a time (2027-01-31T09:00, with or without "
            f"an offset) or an age (15m, 2h, 7d). {error}"
        ) from None
