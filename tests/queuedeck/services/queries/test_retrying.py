import pytest

from queuecore.errors import InvalidInput
from queuedeck.services.failures import retrying
from queuedeck.services.failures.groups import cause_in_words, failure_groups
from queuedeck.services.failures.retrying import retrying_groups
from queuedeck.services.known_queues import remember
from tests.queuedeck.services.queries.attempts import count_attempts, work
from tests.queuedeck.services.queries.helpers import bulk, find

FLAKY = {"name": "mail", "data": {"failures": 1}, "attempts": 3, "backoff": 3600}


@pytest.fixture
def flaky(deck, queue, redis_url, monkeypatch):
    """200 jobs between their first attempt and their second, among others that are not."""
    monkeypatch.setattr(retrying, "REST_FACTOR", 0)
    queue.add_bulk([FLAKY] * 200 + [{**FLAKY, "backoff": 0}, {**FLAKY, "attempts": 1}])
    queue.add_bulk([{"name": "later", "delay": 60}] * 50)
    work(redis_url, queue)
    remember("jobs")


def test_jobs_that_fail_and_retry_are_grouped_before_their_last_attempt(caller, flaky):
    found = retrying_groups(caller, None, 30)
    (group,) = found.groups
    assert (found.total, found.complete, found.capped) == (200, True, False)
    assert (group.type, group.count, group.names) == ("ConnectionError", 200, [("mail", 200)])
    assert len(find(caller, group.q)) == len(find(caller, "retrying:*")) == 200
    assert len(find(caller, "-retrying:*")) == 52
    assert cause_in_words(caller, "jobs", group.q).startswith("ConnectionError The mail server")
    # The one that has failed for good has the same cause, and is not mixed in.
    assert [(one.key, one.count) for one in failure_groups(caller).groups] == [(group.key, 1)]


def test_they_leave_once_they_succeed(caller, flaky, queue, redis_url):
    (group,) = retrying_groups(caller, None, 30).groups
    assert bulk(caller, "promote", state="delayed", q=group.q).changed == 200
    assert retrying_groups(caller, None, 30).total == 200
    work(redis_url, queue)
    assert retrying_groups(caller, None, 30).groups == []


def test_a_search_that_runs_out_of_time_says_so(caller, flaky):
    assert not retrying_groups(caller, None, 0).complete


def test_a_search_that_stops_at_its_limit_says_so(caller, flaky, monkeypatch):
    monkeypatch.setattr(retrying, "MAX_FOUND", 100)
    found = retrying_groups(caller, None, 30)
    assert (found.total, found.capped) == (100, True)


def test_among_many_queues_those_with_retries_are_searched(caller, flaky, connection):
    for number in range(retrying.FEW_QUEUES):
        connection.queue(f"other-{number}").add("job")
        remember(f"other-{number}")
    count_attempts()
    assert retrying_groups(caller, None, 30).total == 200


def test_node_retries_are_found_and_their_secrets_masked(caller, node):
    jobs = node.queue("jobs")
    jobs.add("mail", {"password": "hunter22"}, {"attempts": 2})
    jobs.fail(jobs.claim()["id"], "Login with hunter22 was refused")
    (group,) = retrying_groups(caller, "jobs", 30).groups
    assert "was refused" in group.message and "hunter22" not in repr(group)


def test_a_limited_user_sees_only_their_queues(caller, flaky, make_user, caller_for):
    assert retrying_groups(caller, None, 30).total == 200
    assert retrying_groups(caller_for(make_user("viewer", queues=["other"])), None, 30).total == 0


def test_the_term_takes_a_star_or_a_key(caller):
    with pytest.raises(InvalidInput, match=r"retrying: takes \*"):
        find(caller, "retrying:yes")
