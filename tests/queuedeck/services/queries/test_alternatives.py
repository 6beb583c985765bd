"""OR and brackets in a search."""

import json
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import Job, ops
from queuecore.ops.inspect.search import Subject, parse
from queuecore.ops.inspect.search.prefilter import Prefilter
from queuedeck.services.queries.search import count_jobs
from tests.queuedeck.services.queries.helpers import bulk, failures, find, pages, store

JOBS = {
    f"j{n}": {"name": name, "failedReason": error, "atm": str(tries), "data": json.dumps({"c": c})}
    for n, (name, error, tries, c) in enumerate(
        product(["mail", "report"], ["smtp 421", "parse(x) failed"], [1, 3], ["Köln", 42])
    )
}
# What each term means, written out apart from the parser.
TERMS = {
    "name:mail": lambda _, job: job["name"] == "mail",
    "report": lambda _, job: job["name"] == "report",
    '"smtp 421"': lambda _, job: "smtp" in job["failedReason"],
    "error:parse(x)": lambda _, job: "parse" in job["failedReason"],
    "attempts:>2": lambda _, job: job["atm"] == "3",
    "data.c:köln": lambda _, job: "42" not in job["data"],
    "-data.c:42": lambda _, job: "42" not in job["data"],
    "id:j3": lambda job_id, _: job_id == "j3",
    "before:2 hours ago": lambda *_: False,
}


def matching(q):
    query = parse(q)
    return [key for key, job in JOBS.items() if query.matches(Subject(Job("jobs", key, job)))]


def either(parts):
    return f"({' OR '.join(q for q, _ in parts)})", set().union(*(ids for _, ids in parts))


def both(parts):
    return " ".join(q for q, _ in parts), set(JOBS).intersection(*(ids for _, ids in parts))


QUERIES = st.recursive(
    st.sampled_from(
        [(q, {key for key in JOBS if holds(key, JOBS[key])}) for q, holds in TERMS.items()]
    ),
    lambda inner: (
        st.lists(inner, min_size=2, max_size=3).map(either)
        | st.lists(inner, min_size=2, max_size=3).map(both)
        | inner.map(lambda part: (f"-({part[0]})", set(JOBS) - part[1]))
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(QUERIES)
def test_any_expression_means_what_it_says_and_redis_drops_no_match(raw, queue, expression):
    q, expected = expression
    if not raw.exists(ops.ref(queue).key("j0")):
        store(raw, queue, JOBS)
    assert set(matching(q)) == expected
    assert set(ops.run(queue, Prefilter(parse(q)), list(JOBS)).ids) >= expected


@pytest.mark.parametrize(
    ("q", "same"),
    [
        ("mail smtp OR attempts:3", "(mail smtp) OR (attempts:3)"),
        ("mail AND smtp", "mail smtp"),
        ("( mail OR(report attempts:3) )", "mail OR attempts:3"),
        ("(mail OR 42)(smtp OR 42)", "42 OR mail smtp"),
        ("(“smtp 421” OR mail)", "smtp OR mail"),
        ("((mail))", "mail"),
        ("ValueError OR mail", "mail"),
        ('"ValueError: no, never" OR mail', "mail"),
        ("x)", "parse"),
    ],
)
def test_other_ways_to_write_it(q, same):
    assert matching(q) == matching(same) != []


def test_in_a_pasted_message_or_is_a_word(caller, raw, queue):
    store(raw, queue, failures(1, "ValueError: give mail OR fax") | failures(1, "fax", "other"))
    assert find(caller, "ValueError: give mail OR fax") == find(caller, '"OR" mail') == ["f0"]


@pytest.mark.parametrize(
    "q", ["mail OR attempts:3", "smtp (data.c:42 OR id:j4)", "report attempts:1 OR mail attempts:3"]
)
def test_redis_passes_no_more_than_it_does_for_each_alternative(raw, queue, q):
    store(raw, queue, JOBS)
    assert ops.run(queue, Prefilter(parse(q)), list(JOBS)).ids == matching(q)


def test_many_brackets_do_not_multiply_without_end(caller, raw, queue):
    store(raw, queue, JOBS)
    q = " ".join(f"(mail OR none{n})" for n in range(9)) + " (smtp OR nothing)"
    assert sorted(find(caller, q)) == sorted(matching("mail smtp"))


def test_several_ids_are_looked_up_and_paged(caller, raw, queue):
    store(raw, queue, JOBS)
    found = list(pages(caller, "id:j1 OR id:gone OR id:j5 OR id:j2", limit=2))
    assert [[job.id for job in page.jobs] for page in found] == [["j1", "j5"], ["j2"]]
    assert found[-1].scanned == 4


def test_a_count_and_a_bulk_action_take_the_same_jobs(caller, raw, queue):
    store(raw, queue, JOBS)
    q = "name:mail (attempts:>2 OR data.c:42)"
    assert count_jobs(caller, q).count == bulk(caller, "delete", q=q).changed == 6
    assert sorted(find(caller, "")) == sorted(JOBS.keys() - matching(q))


@pytest.mark.parametrize("shape", ["{} OR none", "-({} OR none)", "(data.password:{}* OR id:x) a"])
def test_a_right_guess_at_a_secret_looks_like_a_wrong_one(caller, queue, shape):
    queue.add("a", {"password": "hunter2"})
    right, wrong = (
        [(len(page.jobs), page.scanned, page.total) for page in pages(caller, shape.format(guess))]
        for guess in ("hunter2", "hunter3")
    )
    assert right == wrong
