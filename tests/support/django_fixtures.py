"""Users of each role, their tokens and clients, and settings that point at the test Redis."""

import itertools

import pytest

PASSWORD = "correct horse"


@pytest.fixture
def deck(settings, db, redis_url, prefix):
    """Points Queuedeck at this test's prefix. Call it to change keys: `deck(READ_ONLY=True)`."""

    def configure(**keys):
        settings.QUEUEDECK = {**settings.QUEUEDECK, **keys}

    configure(REDIS_URL=redis_url, PREFIX=prefix)
    return configure


@pytest.fixture
def make_user(deck, django_user_model):
    """`make_user("operator", queues=["mail-*"])`. All are staff, which by itself grants nothing."""
    from queuedeck.auth.roles import set_role
    from queuedeck.models import QueueScope
    from queuedeck.services.access_log.recording import postponed

    numbers = itertools.count(1)

    @postponed()  # So that each test starts with an empty audit log.
    def make(role=None, queues=(), username=None, **fields):
        username = username or f"{role or 'staff'}-{next(numbers)}"
        user = django_user_model.objects.create_user(
            username, password=PASSWORD, **{"is_staff": True, **fields}
        )
        if role:
            set_role(user, role)
        for pattern in queues:
            QueueScope.objects.create(user=user, pattern=pattern)
        return user

    return make


@pytest.fixture
def staff(make_user):
    return make_user(username="staff")


@pytest.fixture
def viewer(make_user):
    return make_user("viewer", username="viewer")


@pytest.fixture
def operator(make_user):
    return make_user("operator", username="ops")


@pytest.fixture
def administrator(make_user):
    """Has the admin role. Not a superuser, unlike pytest-django's `admin_user`."""
    return make_user("admin", username="boss")


@pytest.fixture
def caller_for():
    """A new Caller each time, as each request has, on a newly read user."""
    from queuedeck.auth.access import Caller

    return lambda user, interface="api": Caller(type(user).objects.get(pk=user.pk), interface)


@pytest.fixture
def caller(caller_for, administrator):
    return caller_for(administrator)


@pytest.fixture
def token_for():
    from queuedeck.models import Token
    from queuedeck.services.access_log.recording import postponed

    return postponed()(lambda user, **fields: Token.issue(user, **fields)[1])


@pytest.fixture
def token_client(token_for):
    """`token_client(user)`: a test client that sends a token of that user."""
    from django.test import Client

    return lambda user: Client(headers={"Authorization": f"Bearer {token_for(user)}"})


@pytest.fixture
def session_client():
    """`session_client(user)`: a test client signed in as that user."""
    from django.test import Client

    def sign_in(user):
        client = Client()
        client.force_login(user)
        return client

    return sign_in
