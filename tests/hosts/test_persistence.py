"""A Redis that a crash would empty is named by `check --deploy` and on the overview."""

import pytest
from django.core.checks import run_checks

from tests.support.redis_server import RedisServer


@pytest.mark.parametrize(
    ("server_settings", "wanted", "is_named"),
    [
        ({}, True, True),
        ({"save": "3600 1"}, True, True),
        ({"appendonly": "yes", "aof_load_truncated": "no"}, True, False),
        ({}, False, False),
    ],
)
def test_it_is_named(deck, session_client, viewer, server_settings, wanted, is_named):
    with RedisServer(**server_settings) as server:
        deck(REDIS_URL=server.url, PERSISTENCE_WARNING=wanted)
        found = run_checks(tags=["queuedeck"], include_deployment_checks=True)
        assert [one.id for one in found] == ["queuedeck.W012"] * is_named
        assert run_checks(tags=["queuedeck"]) == []
        web = session_client(viewer)
        assert ("Set appendonly to yes" in web.get("/").text) == is_named
        assert "appendonly" not in web.get("/jobs").text


@pytest.mark.parametrize(
    ("user", "expected"), [("+@all", ["queuedeck.W014"]), ("+@all -config", [])]
)
def test_a_log_that_may_be_half_replayed_is_named_if_redis_tells(deck, user, expected):
    with RedisServer(appendonly="yes", user=f"default on nopass ~* &* {user}") as server:
        deck(REDIS_URL=server.url)
        found = run_checks(tags=["queuedeck"], include_deployment_checks=True)
        assert [one.id for one in found] == expected
