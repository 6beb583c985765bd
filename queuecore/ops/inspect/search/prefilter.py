"""A quick first pass inside Redis, which drops only jobs that cannot match."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple
from unicodedata import combining, is_normalized, normalize

from queuecore.errors import QueueError
from queuecore.model import error_classes
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.model.workflow import WAITING_FOR
from queuecore.ops.inspect.search import terms
from queuecore.ops.inspect.search.causes import constant_texts
from queuecore.ops.inspect.search.folding import fold
from queuecore.ops.inspect.search.grouping import alternatives
from queuecore.ops.inspect.search.query import Query
from queuecore.transport.pipelining import in_step
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

_SCRIPT = Script("search")
_MAX_NEEDLES = 8
_PLACES = {"atm": 3, "priority": 4}  # In the script's HMGET.
# What a writer may spell in several ways, and what only stands in for undecodable bytes.
_UNSTABLE = re.compile(r'[\x00-\x20"\\/:,{}\[\]\ufffd]')
# No other character folds to one of these.
_CASELESS = re.compile(r"[!-:<-@\[-_{-~]+")
# Searched together with the reason.
_ERROR_FIELDS = (error_classes.FIELD, "ext.note")


# Folded text, whether it stands alone, and the fields that may hold it.
_Needle = tuple[str, bool, tuple[str, ...]]


class Candidates(NamedTuple):
    ids: list[str]
    latest_ms: int  # No candidate finished later. 0 unless the filter looks at times.


class Prefilter:
    """What Redis can check of a query.

    Redis holds the unmasked job, while the query is about the masked one. `mask`, which stands
    in brackets, is the only text that masking adds, and no needle is a part of it. So each needle
    lies in text that both share: a secret can add a candidate, but never drop a match. For the
    same reason negated terms are not checked.

    `as_of_ms` drops jobs that were made or finished later, and with `same_state` also those
    that were made ready later.
    """

    def __init__(
        self, query: Query, mask: str = "", as_of_ms: int | None = None, same_state: bool = False
    ) -> None:
        options = alternatives(query.terms)
        required = [list(_required_texts(option)) for option in options]
        needles = [_needles(texts, mask) for texts in required]
        wanted = [needle for some in needles for needle in some]
        # The id is always searched, but HMGET needs a field.
        fields = {field for *_, some in wanted for field in some} - {terms.ID} or {"name"}
        letters = {character for text, *_ in wanted for character in text}
        is_ascii = all(text.isascii() for texts in required for text, *_ in texts)
        spellings = _spellings(letters, accented=not is_ascii)
        checks = list(map(_alternative, options, required, needles))
        plan: dict[str, Any] = {
            "alternatives": checks,
            "fields": sorted(fields, key=lambda field: (field == terms.TRACES, field)),
            "reads_traces": terms.TRACES in fields,
            "reads_data": "data" in fields,
            "spellings": spellings,
            "leads": sorted({text.encode()[0] for text in spellings if not text.isascii()}),
            "escapes": sorted({text[:5] for text in spellings if text.isascii()}),
            "pairs": any(len(text) == 12 for text in spellings),
            "timed": as_of_ms is not None or any(check["ranges"] for check in checks),
        }
        if as_of_ms is not None:
            plan |= {"as_of": as_of_ms, "same_state": same_state}
        narrows = all(check["needles"] or check["ranges"] for check in checks)
        self._checks = narrows or as_of_ms is not None
        self._plan = json.dumps(plan, ensure_ascii=False)

    def __call__(self, queue: QueueRef, ids: Sequence[str]) -> Steps[Candidates]:
        if not self._checks:
            return Candidates(list(ids), 0)
        passed: list[str] = []
        latest, done = 0, len(ids)
        while ids:
            # Where jobs are large a call gets through few, and sending the rest would be waste.
            done, positions, newest = yield from _SCRIPT(
                queue, self._plan, json.dumps(list(ids[: 2 * done]))
            )
            passed += [ids[position - 1] for position in positions]
            ids, latest = ids[done:], max(latest, newest)
        return Candidates(passed, latest)

    def across(
        self, keyspace: Keyspace, ids: Mapping[str, Sequence[str]]
    ) -> Steps[list[Candidates]]:
        """For the ids of each of several queues, which share round trips."""
        found = yield from in_step([self(keyspace.ref(name), own) for name, own in ids.items()])
        for outcome in found:
            if isinstance(outcome, QueueError):
                raise outcome
        return found


def _needles(required: Sequence[_Needle], mask: str) -> list[_Needle]:
    wanted = [
        (piece, whole and piece == text, fields)
        for text, whole, fields in required
        for piece in _stable_pieces(text)
        if piece not in mask.casefold()
    ]
    # Digits and length make a needle rare.
    wanted.sort(key=lambda needle: (not re.search(r"\d", needle[0]), -len(needle[0])))
    return wanted[:_MAX_NEEDLES]


def _alternative(
    option: Sequence[terms.Term], required: Sequence[_Needle], needles: Sequence[_Needle]
) -> dict[str, Any]:
    whole_text = "".join(text for text, *_ in required)
    # A sign such as "=" may be a part of "≠", where it would not be found as it is.
    runs = [run for text, *_ in needles for run in _CASELESS.findall(text) if run in whole_text]
    return {
        "needles": [{"text": text, "whole": whole} for text, whole, _ in needles],
        "caseless": max(runs, key=len, default=""),
        "ranges": [_range(term) for term in _required_ranges(option)],
    }


def _required_ranges(option: Sequence[terms.Term]) -> Iterator[terms.Between]:
    for term in option:
        if isinstance(term, terms.Between):
            yield term
        if isinstance(term, terms.Retrying):
            yield terms.Between("atm", 1, math.inf)


def _required_texts(option: Sequence[terms.Term]) -> Iterator[_Needle]:
    """The text that a job must hold to satisfy all of these terms."""
    for term in option:
        if isinstance(term, terms.Waits):
            yield fold(term.name or "kind"), False, (WAITING_FOR,)
        if isinstance(term, terms.ChildOf):
            yield fold(term.parent), False, ("parentKey",)
        if isinstance(term, terms.Id):
            yield fold(term.id), False, (terms.ID,)
        if isinstance(term, terms.InGroup):
            yield fold(term.group), True, ("opts",)
        if isinstance(term, terms.Text):
            if terms.ERROR not in term.fields:
                yield term.folded, False, term.fields
            else:
                text = terms.GENERALIZED.sub(" ", term.folded)
                yield text, False, (*term.fields, *_ERROR_FIELDS)
        if isinstance(term, terms.Caused | terms.Retrying) and term.key:
            for text in constant_texts(term.key):
                yield fold(text), False, (terms.ERROR,)
        if isinstance(term, terms.DataText) and term.folded:
            yield term.folded, not (term.open_start or term.open_end), ("data",)
        if isinstance(term, terms.DataText | terms.DataNumber) and not term.path[-1].isdecimal():
            yield fold(term.path[-1]), False, ("data",)


def _stable_pieces(text: str) -> list[str]:
    """Decomposed, and split at each accent: several on one letter may be written in any order."""
    bare = "".join(" " if combining(part) else part for part in normalize("NFD", text))
    return _UNSTABLE.split(bare)


def _range(term: terms.Between) -> dict[str, float]:
    ends = {"low": term.low, "high": term.high, "place": _PLACES.get(term.field, math.inf)}
    return {name: end for name, end in ends.items() if math.isfinite(end)}


def _spellings(letters: set[str], accented: bool) -> dict[str, str]:
    """Every way to write something that holds one of the letters, with its decomposed fold.

    A plain "e" does not find "ë", so composed letters count only for a query beyond ASCII.
    """
    sources = set(letters)
    for source in {source for letter in letters for source in _folding_to().get(letter, ())}:
        parts = {part for part in _decomposed(source) if not combining(part)}
        if letters.intersection(fold(source)) or (accented and parts <= letters):
            sources.add(source)
    spellings = {}
    for source in sorted(sources):
        units = source.encode("utf-16-be").hex(" ", 2).split()
        spellings["".join(f"\\u{unit}" for unit in units)] = folded = _decomposed(source)
        if not source.isascii() and source != folded:
            spellings[source] = folded
    return spellings


def _decomposed(text: str) -> str:
    return normalize("NFD", fold(text))


@cache
def _folding_to() -> dict[str, list[str]]:
    """For "s" these are S, ſ, ß, š and more. Nothing beyond the first three planes folds."""
    sources: dict[str, list[str]] = {}
    for source in map(chr, range(0x30000)):
        if source.casefold() != source or not is_normalized("NFD", source):
            for character in _decomposed(source):
                sources.setdefault(character, []).append(source)
    return sources
