import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import Job, ops
from queuecore.errors import InvalidInput
from queuecore.ops.inspect.search import HELP, Subject, parse, quote
from queuecore.ops.inspect.search.folding import fold
from queuecore.ops.inspect.search.prefilter import Prefilter
from tests.queuedeck.services.queries.helpers import store

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
FIELDS = {
    "name": "Welcome-Mail",
    "data": r'{"customer":{"id":42,"name":"J\u00f6rg Stra\u00dfe"},"big":9007199254740993,'
    r'"url":"https:\/\/a.example\/x","items":[{"sku":"A1"},{"sku":"B2"}],"tags":["x","y"],'
    r'"a.b":1,"ok":true,"none":null,"empty":"","total":10.50}',
    "failedReason": 'Error: connect to "smtp" timed out',
    "pb": "web-1",
    "atm": "3",
    "timestamp": "0",
    "finishedOn": str(int(NOW.timestamp() * 1000) - 3_600_000),
}
HITS = [
    *("", "order-7", "WELCOME", "jörg", "STRASSE", "timed out", '"timed out"', "“timed out”"),
    *("https://a.example/x", "9007199254740993", r'"to \"smtp\""', "Error: connect", "-nothing"),
    *("id:order-7", "name:mail", "name:=welcome-mail", "error:smtp", "worker:WEB", "data:b2"),
    *("data.customer.id:42", 'data.customer.name:"jörg straße"', "data.big:9007199254740993"),
    *("data.items.sku:b2", "data.items.1.sku:B2", "data.items[0].sku:a1", "data.tags:y"),
    *("data.a.b:1", "data.ok:true", "data.none:null", 'data.empty:""', "data.customer:*"),
    *("data.url:https*", "data.url:*/x", "data.url:*example*", "data.total:>10.49"),
    *("data.big:>9007199254740992", "attempts:>2", "attempts:3", "attempts:<=3", "priority:0"),
    *("after:2h", "before:30m", "after:2030-01-01", "before:2030-01-01T12:30+01:00"),
]
MISSES = [
    *('"out timed"', "welcome nothing", "-welcome", "id:order", "id:ORDER-7", "name:=welcome"),
    *("name:smtp", "u00f6", "data.customer.id:4", "data.id:42", "data.big:9007199254740992"),
    *("data.items.0.sku:b2", "data.missing:*", 'data.url:"https*"', "data.url:>1", "attempts:>3"),
    *("attempts:<3", "after:30m", "before:2h", "-data.customer.id:42", "cause:0123456789ab"),
]


@pytest.mark.parametrize("q", HITS + MISSES)
def test_what_a_query_matches_and_that_redis_passes_it(q, raw, queue):
    query = parse(q, NOW)
    assert query.matches(Subject(Job("jobs", "order-7", FIELDS, "failed"))) == (q in HITS)
    if q in HITS:
        store(raw, queue, {"order-7": FIELDS})
        assert ops.run(queue, Prefilter(query), ["order-7"]).ids == ["order-7"]


def test_a_time_without_an_offset_is_in_the_given_zone():
    job = Subject(Job("jobs", "1", FIELDS))  # It finished at 11:00 UTC.
    assert not parse("after:2030-01-01T11:30").matches(job)
    assert parse("after:2030-01-01T11:30", zone=ZoneInfo("Europe/Berlin")).matches(job)


@pytest.mark.parametrize(
    ("q", "explanation"),
    [
        ('"open', "must be closed"),
        ('name:"a"b', "must be closed"),
        ('""', "nothing between"),
        ("name: x", "needs a value"),
        ("nmae:x", "Did you mean name:"),
        ("customer:42", "write data.customer:42"),
        ("state:failed", "outside the search"),
        ("attempts:>x", "whole number"),
        ("after:01/02/2030", "2027-01-31"),
        ("data..a:1", "empty key"),
        ("data.a:>b", "takes a number"),
        ("name:>a", "cannot be compared"),
        ("cause:timeout", "use error:"),
        ("a OR", "a term on each side"),
        ("OR a", "a term on each side"),
        ("a AND OR b", "a term on each side"),
        ("(ValueError OR)", "a term on each side"),
        ("smtp (a OR b", "not closed"),
        ("name:(a OR b)", "around whole terms"),
        ("a OR ()", "nothing between the brackets"),
        ("(" * 11 + "a" + ")" * 11, "10 levels"),
        (" OR ".join("a" * 21), "20 terms"),
        ("a " * 21, "20 terms"),
        ("a" * 1001, "1,000 characters"),
        ("\ud83d", "Unicode"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_query_is_explained(q, explanation):
    with pytest.raises(InvalidInput, match=explanation):
        parse(q)


def test_the_help_shows_only_valid_queries():
    assert all(parse(example).terms for example, _ in HELP)


PIECES = [
    *'-:" \\.*<>=[]“”²٣',
    *(
        "id:",
        "name:",
        "data.",
        "data.a:",
        "attempts:",
        "after:",
        "before:",
        "cause:",
        "1",
        "9" * 30,
    ),
    *("(", ")", "-(", " OR ", " AND "),
    *("2h", "0001-01-01", "9999-12-31T23:59", "+23:59", "1e999999999", "\n", "\0"),
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join))
def test_any_text_is_either_explained_or_runs(queue, q):
    try:
        query = parse(q)
    except InvalidInput as error:
        assert str(error).endswith(".")
    else:
        assert query.matches(Subject(Job("jobs", "1", FIELDS, "failed"))) in (True, False)
        assert ops.run(queue, Prefilter(query), ["1"]).ids in ([], ["1"])


@given(st.text(min_size=1, max_size=20))
def test_quoted_text_means_only_itself(text):
    (term,) = parse(f"name:={quote(text)}").terms
    assert (term.folded, term.whole) == (fold(text), True)


ALPHABET = 'aAsSkKuUiI04-@e\\"/\n <ßẞſKİıσςΣéÉжЖ中😀𐐀𐐨ﬁ'


def spelled(character, style):
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return [
        json.dumps(character, ensure_ascii=False)[1:-1],
        json.dumps(character)[1:-1].replace("/", "\\/"),
        "".join(f"\\u{unit}" for unit in units),
        "".join(f"\\u{unit.upper()}" for unit in units),
    ][style]


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.sampled_from(ALPHABET), st.integers(0, 3)), min_size=1, max_size=8),
    st.integers(0, 7),
    st.integers(1, 8),
    st.sampled_from([str, str.lower, str.casefold, str.title]),
)
def test_redis_never_drops_a_match_however_it_is_spelled(raw, queue, letters, start, size, case):
    text = "".join(character for character, _ in letters)
    part = text[start % len(text) :][:size]
    needle = case(part) if case(part).casefold() == part.casefold() else part
    data = '{"v":"' + "".join(spelled(*letter) for letter in letters) + '"}'
    jobs = {"1": {"name": "", "data": data}, "2": {"name": text, "data": "0"}}
    store(raw, queue, jobs)
    for q, ids in [(quote(needle), ["1", "2"]), (f"data.v:={quote(text)}", ["1"])]:
        query = parse(q)
        assert all(query.matches(Subject(Job("jobs", i, jobs[i]))) for i in ids)
        assert ops.run(queue, Prefilter(query), ids).ids == ids


def test_redis_drops_nearly_all_that_does_not_match(raw, queue):
    data = {f"j{n}": {"data": json.dumps({"id": n, "city": "Köln 東京"})} for n in range(500)}
    data["hit"] = {"data": json.dumps({"city": "МОСКВА"})}
    data["large"] = {"data": json.dumps("x" * 300_000)}
    store(raw, queue, data)

    def passed(q):
        return ops.run(queue, Prefilter(parse(q)), list(data)).ids

    assert passed("москва") == ["hit", "large"]
    assert passed("data.id:42") == ["j42", "large"]
    assert passed("attempts:>0") == []
