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
from queuecore.ops.inspect.search.grouping import Grouper, alternatives
from queuecore.ops.inspect.search.terms import Subject, Term

MAX_CHARACTERS = 1000
MAX_TERMS = 20

HELP = [
    ("smtp timeout", "Both words, in the id, name, data or error, in any letter case"),
    ('"connection reset"', "The phrase"),
    ("-timeout", "Without it; works on every term"),
    ("smtp OR imap", "Either one; OR is in capitals"),
    ("name:mail (421 OR 451)", "Brackets group terms; -(a b) leaves a group out"),
    ("id:1234", "The job with exactly this id"),
    ("name:welcome", "The name contains it; name:=welcome for the whole name"),
    ("group:acme", "The group has exactly this name"),
    ("error:429", "An attempt's error, with its type, contains it"),
    ("worker:web-1", "The name of the worker contains it"),
    ("data.customer.id:42", "The value at this path is 42"),
    ("data.to:*@example.com", "The value ends with it; * may stand at either end, or alone"),
    ("data.total:>=100", "The value is a number of at least 100"),
    ("attempts:>2", "Attempts made; also <, >=, <= or a plain number"),
    ("retrying:*", "An attempt has failed, and the job has more"),
    ("priority:<10", "The priority, where 0 is none"),
    ("waits:approved", "Suspended for this signal or step; also signal, time, children or *"),
    ("parent:1234", "A child of this job"),
    ("after:2h", "Finished, or else created, in the last two hours; also s, m, d, w"),
    ("before:2027-01-31T09:00", "The same, before a date or time"),
]

_TEXT_FIELDS = {"name": ("name",), "error": (terms.ERROR, terms.TRACES), "worker": ("pb",)}
_NUMBER_FIELDS = {"attempts": "atm", "priority": "priority"}
_QUALIFIERS = ["id", "group", *_TEXT_FIELDS, *_NUMBER_FIELDS, "after", "before", "data"]
_QUALIFIERS += ["cause", "retrying", "waits", "parent"]
_FREE_TEXT_FIELDS = (terms.ID, "name", "data", terms.ERROR)
_OUTSIDE = ("queue", "state", "status")
# A year, which no unit follows.
_DATE = re.compile(r"(?<![0-9.,])(?:[0-9]{4}){1,2}(?:$|[-/,T]| [0-9]| at |W[0-9])")

_TERM = re.compile(
    r"""
    (?P<minus>-(?=\S))?
    (?: (?P<compared>data\.[^\s:"<>=!]+|attempts|priority) (?::|\s*) (?P<sign>[<>=!]=|[<>=]) \s*
      | (?P<qualifier>[a-z][a-z_]*|data\.[^\s:"]*):(?P<comparison>[<>]=?|=)? )?
    (?: "(?P<quoted>(?:[^"\\]|\\.)*+)"(?![^\s)]) | (?P<bare>\S*) )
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
        (?![^\s)]) )*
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
# The part of those that no query with OR resembles, unlike `ValueError OR (a b)`.
_SENTENCE = re.compile(r"\A\s*[\w.]*(?:Error|Exception): |…|\S\s+\S+[:,.]\s+\S")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"', re.DOTALL)
_OPERATOR = re.compile(r"(?<![^\s()])(?:OR|AND)(?![^\s()])")
# A bracket that closes in the middle of its own word, as in `(id)=(17)`, is text.
_OPENING = re.compile(r'(?P<minus>-)?\((?![^\s()"]*\)+[^\s)])')
_SPACE = re.compile(r"\s*")
# Phones and chat programs put these in the place of straight quotes.
_CURLY_QUOTES = re.compile(r'"(?:[^"\\]|\\.)*+"|(?<![^\s:=(-])[“„]([^“”"\\]*)[”“](?![^\s)])')


@dataclass(frozen=True)
class Query:
    """Terms that must all hold."""

    terms: tuple[Term, ...] = ()
    # The whole query, if it is one piece of free text: a job of that id is the likeliest answer.
    likely_id: str | None = None

    def matches(self, subject: Subject) -> bool:
        return all(term.holds(subject) for term in self.terms)

    @property
    def exact_ids(self) -> list[str] | None:
        """The only ids that can match, or None if any can."""
        named = [
            next((term.id for term in option if isinstance(term, terms.Id)), "")
            for option in alternatives(self.terms)
        ]
        return list(dict.fromkeys(named)) if all(named) else None

    def may_match(self, state: str) -> bool:
        def excludes(term: Term) -> bool:
            if isinstance(term, terms.Retrying):
                return state not in terms.RETRYING_STATES
            if isinstance(term, terms.Waits):
                return state not in ("delayed", "waiting-children")
            return isinstance(term, terms.Caused) and state != "failed"

        return not all(any(map(excludes, option)) for option in alternatives(self.terms))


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
    unquoted = _QUOTED.sub('"_"', text)
    has_operator = bool(_OPERATOR.search(unquoted))
    # An error copied from a page need not be a valid query, and an OR in it is only a word.
    looks_pasted = _SENTENCE.search(unquoted) if has_operator else _MESSAGE.search(text)
    is_pasted = looks_pasted and not _has_qualifier(text)
    if not (is_pasted and has_operator):
        try:
            return _parse_terms(text, has_operator, now, zone)
        except InvalidInput:
            if not is_pasted:
                raise
    return Query(tuple(_free_text(word, True) for word in dict.fromkeys(text.split())))


def _has_qualifier(text: str) -> bool:
    return any(
        _qualifier(token).partition(".")[0] in _QUALIFIERS and token["bare"] != ""
        for token in _TERM.finditer(re.sub(r"(?<!\S)(?:-?\()+", "", text))
    )


def _free_text(value: str, with_traces: bool) -> terms.Text:
    fields = (*_FREE_TEXT_FIELDS, terms.TRACES) if with_traces else _FREE_TEXT_FIELDS
    # A page ends a text that it has cut with an ellipsis.
    return terms.Text(fields, fold(value.removesuffix("…") or value))


def _parse_terms(text: str, has_operator: bool, now: datetime | None, zone: tzinfo) -> Query:
    verbatim = terms.Text(_TEXT_FIELDS["error"], fold(" ".join(text.split()).removesuffix("…")))
    with_traces = bool(_NAMES_AN_ERROR.search(text))
    grouper, likely_id = Grouper(), None
    at = count = 0
    while (at := _matched(_SPACE, text, at).end()) < len(text):
        # With nothing to group, `:)` is text like any other.
        may_close = has_operator or grouper.in_brackets
        if opening := _OPENING.match(text, at):
            grouper.open(is_negated=bool(opening["minus"]))
            at = opening.end()
        elif operator := _OPERATOR.match(text, at):
            grouper.join(operator[0])
            at = operator.end()
        elif may_close and text[at] == ")":
            grouper.close()
            at += 1
        else:
            token = _token(text, at, may_close)
            term, at = _term(token, with_traces, now, zone)
            if bool(token["minus"]) != (token["sign"] == "!="):
                term = terms.Not(term, verbatim if count else None)
            qualifier, _, value = _parts(token)
            likely_id = None if count or qualifier or token["minus"] else value
            grouper.add(term)
            count += 1
    if count > MAX_TERMS:
        raise LimitExceeded(
            f"A search is limited to {MAX_TERMS} terms. Put a long message in quotes."
        )
    return Query(grouper.finish(), likely_id)


def _token(text: str, at: int, may_close: bool) -> re.Match[str]:
    """The next term. A bare value ends before a bracket that it closes and did not open."""
    token = _matched(_TERM, text, at)
    depth = 0
    for place in range(*token.span("bare")) if may_close else ():
        depth += (text[place] == "(") - (text[place] == ")")
        if depth < 0:
            return _matched(_TERM, text, at, place)
    return token


def _term(
    token: re.Match[str], with_traces: bool, now: datetime | None, zone: tzinfo
) -> tuple[Term, int]:
    """The term without its negation, and where it ends."""
    (qualifier, comparison, value), end = _parts(token), token.end()
    if not qualifier:
        return _free_text(value, with_traces), end
    if qualifier in ("after", "before") and token["bare"]:
        rest = _matched(_REST_OF_TIME, token.string, end)
        end, value = rest.end(), re.sub(r"(?i) ago$", "", " ".join((value + rest[0]).split()))
    comparison = "=" if comparison in ("==", "!=") else comparison
    return _qualified(qualifier, comparison, value, token["quoted"] is not None, now, zone), end


def _matched(
    pattern: re.Pattern[str], text: str, at: int, end: int = MAX_CHARACTERS
) -> re.Match[str]:
    found = pattern.match(text, at, end)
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
    if qualifier == "waits":
        return terms.Waits("" if value == "*" and not quoted else value)
    if qualifier == "parent":
        return terms.ChildOf(value)
    if qualifier == "id":
        return terms.Id(value)
    if qualifier == "group":
        return terms.InGroup(value)
    if qualifier == "cause":
        if not re.fullmatch(f"[0-9a-f]{{{KEY_LENGTH}}}", value):
            raise InvalidInput(
                "cause: takes the key of a group on the failures page. For text, use error:."
            )
        return terms.Caused(value)
    if qualifier == "retrying":
        if not re.fullmatch(rf"\*|[0-9a-f]{{{KEY_LENGTH}}}", value):
            raise InvalidInput("retrying: takes *, or the key of a group on the failures page.")
        return terms.Retrying(None if value == "*" else value)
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
