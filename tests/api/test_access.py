"""Every way in, for every kind of user."""

import re
from contextlib import closing

import pytest
from django.db import transaction
from django.test import Client
from django.urls import include, path, resolve

from queuecore import Connection
from queuedeck.models import AuditEntry, QueueScope
from tests.api import permissions
from tests.api.entrances import all_entrances, our_patterns
from tests.api.permissions import ADMIN, OPERATOR, READ_ONLY, VIEWER
from tests.api.routes import ROUTES
from tests.api.world import QUEUE, WORKER, beat, build_world
from tests.support.redis_server import RedisServer

# Their role, the queues they are limited to, and what they hold.
USERS = {
    "anonymous": (None, [], set()),
    "staff": (None, [], set()),
    "viewer": ("viewer", [], VIEWER),
    "operator": ("operator", [], OPERATOR),
    "admin": ("admin", [], ADMIN),
    "limited to it": ("admin", ["pay*"], ADMIN),
    "limited to others": ("admin", ["mail-*"], ADMIN),
    "read-only": ("admin", [], READ_ONLY),
}


@pytest.fixture(scope="module")
def server():
    """Of its own, so that its count of writes tells whether a request changed anything."""
    with RedisServer() as own, own.client() as client:
        yield own.url, client


@pytest.mark.parametrize("who", USERS)
def test_every_entrance_admits_just_those_who_may(
    who, server, deck, prefix, make_user, token_client, session_client, subtests
):
    (url, raw), (role, patterns, holds) = server, USERS[who]
    deck(REDIS_URL=url, READ_ONLY=who == "read-only")
    user = make_user(role, patterns)
    QueueScope.objects.get_or_create(pk=1, defaults={"user": make_user(), "pattern": "*"})
    token, session = (
        (Client(), Client()) if who == "anonymous" else (token_client(user), session_client(user))
    )

    def writes():
        return raw.info("persistence")["rdb_changes_since_last_save"]

    with closing(Connection(url, prefix=prefix)) as connection:
        world = build_world(connection, raw, user)
        AuditEntry.objects.filter(outcome="done").delete()  # Of the scope and the token.
        for entrance in all_entrances(world):
            beat(connection.queue(QUEUE))
            before = writes()
            with subtests.test(str(entrance)), transaction.atomic():
                response = entrance.enter(token if entrance.front == "api" else session)
                content = response.getvalue().decode()
                done = AuditEntry.objects.filter(outcome="done").exists()
                changed = done or writes() != before
                transaction.set_rollback(True)
                try:
                    check(who, holds, entrance, world, response, content, changed)
                except AssertionError as error:
                    error.add_note(f"{entrance} gave {response.status_code}")
                    raise
            if writes() != before:
                with transaction.atomic():
                    build_world(connection, raw, user)
                    transaction.set_rollback(True)


def check(who, holds, entrance, world, response, content, changed):
    status, asked = response.status_code, str(entrance)
    to_login = status == 302 and "login" in response["Location"]
    of_the_queue = QUEUE in asked or any(
        f"{kind}{joint}/{world[kind]}" in asked
        for kind, joint in (("operation", "s"), ("operation", "/~"), ("auditentry", ""))
    )
    # The alert, the rule, the members and the invitation are about that queue alone.
    of_the_queue |= bool(re.search(r"(alert|rule|member|invitation)s?/(~/)?(?!preview)\w", asked))
    hands_it_out = entrance.front == "api" and "pay*" in str(entrance.body)
    if entrance.permission == "anyone":
        assert (status, QUEUE in content) == (200, False)
    elif who == "anonymous":
        is_page = entrance.front != "api" or entrance.url.endswith("/docs")
        assert to_login if is_page else status == 401
        assert not changed
    elif entrance.permission not in holds or (who == "limited to others" and hands_it_out):
        assert (status, changed) == (403, False)
    elif who == "limited to others" and of_the_queue:
        # Where no queue is named, a form may open before its target has been looked up.
        is_blind = entrance.front != "api" and QUEUE not in asked.replace(WORKER, "")
        assert status == 404 or (is_blind and status < 500)
        assert not changed
        assert not is_blind or QUEUE not in content.replace(WORKER, "")
    else:
        # A form that was sent empty comes back to be filled in.
        is_form = entrance.front != "api" and entrance.method == "POST"
        assert (status < 400 and not to_login) or (is_form and status == 400), content[:500]
        if entrance.method == "GET":
            assert not changed
        if who == "limited to others":
            assert QUEUE not in content
    if entrance.permission != "reveal" or "reveal" not in holds:
        assert "hunter22" not in content


WORLD = dict.fromkeys(("operation", "token", "auditentry", "alert", "secret"), "1")


def test_no_route_is_left_out():
    entered = {resolve(e.url.partition("?")[0]).view_name for e in all_entrances(WORLD)}
    # The API's last pattern has no name. It answers 404 to everything else.
    assert {name for name, _ in our_patterns()} - entered == {"queuedeck:api:None"}


def test_the_docs_state_the_permission_that_is_enforced():
    for route in ROUTES:
        if not route.further:
            stated = permissions.ACTIONS[route.name].replace("own_tokens", "view")
            assert route.permission == stated, route.name


urlpatterns = [path("", include(([path("new", print, name="new")], "queuedeck")))]


@pytest.mark.urls(__name__)
def test_a_new_route_with_no_stated_permission_fails():
    with pytest.raises(KeyError, match="new"):
        all_entrances(WORLD)
