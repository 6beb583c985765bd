from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from queuedeck.models.logins import LoginFailure
from queuedeck.site import links, throttle
from queuedeck.site.accounts import owner
from tests.support.django_fixtures import PASSWORD

SIGNED_IN, REFUSED, THROTTLED = 302, 200, 429


@pytest.fixture(autouse=True)
def standalone(settings, operator):
    settings.ROOT_URLCONF = "queuedeck.site.urls"
    settings.LOGIN_URL = "login"
    settings.LOGIN_REDIRECT_URL = "/"


def sign_in(password, address="192.0.2.1", username="ops", client=None, url="/login"):
    form = {"username": username, "password": password}
    return (client or Client()).post(url, form, REMOTE_ADDR=address).status_code


def guess(times, **details):
    return [sign_in("wrong", **details) for _ in range(times)]


@pytest.mark.parametrize("url", ["/login", "/admin/login/"])
def test_guessing_is_cut_off_even_for_the_right_password(url):
    assert guess(6, url=url) == [REFUSED] * 5 + [THROTTLED]
    assert sign_in(PASSWORD, url=url) == THROTTLED
    LoginFailure.objects.update(at=F("at") - throttle.WINDOW)
    assert sign_in(PASSWORD, url=url) == SIGNED_IN
    assert not LoginFailure.objects.exists()


def test_a_stranger_locks_out_neither_other_users_nor_other_addresses(viewer):
    guess(throttle.PER_ACCOUNT + 5)
    assert sign_in(PASSWORD, username="viewer") == SIGNED_IN
    assert sign_in(PASSWORD, address="192.0.2.2") == SIGNED_IN


def test_guesses_from_many_addresses_stop_but_spare_a_known_browser(viewer):
    known, someone_elses = Client(), Client()
    sign_in(PASSWORD, client=known)
    sign_in(PASSWORD, client=someone_elses, username="viewer")
    for number in range(throttle.PER_ACCOUNT):
        guess(1, address=f"198.51.100.{number}")
    assert sign_in(PASSWORD, address="192.0.2.9") == THROTTLED
    assert sign_in(PASSWORD, client=someone_elses) == THROTTLED
    assert sign_in(PASSWORD, client=known) == SIGNED_IN


def test_an_ipv6_network_is_one_source():
    answers = [sign_in("wrong", address=f"2001:db8::{number}") for number in range(1, 7)]
    assert answers[-1] == THROTTLED


@pytest.mark.parametrize("username", ["", "a\0b", "x" * 5000, "<b>ü</b>"])
def test_odd_names_are_just_refused(username):
    assert sign_in("wrong", username=username) == REFUSED


def follow(link):
    client = Client()
    return client if client.get(link).url == "/" else None


def test_a_link_works_once_and_only_unaltered(operator):
    link = links.login_link("/", operator)
    assert not follow(f"{link}x")
    assert follow(link)
    assert not follow(link)


def test_a_link_expires(operator, monkeypatch):
    monkeypatch.setattr(links, "LIFETIME", timedelta(seconds=-1))
    assert not follow(links.login_link("/", operator))


def test_the_owner_has_no_password_until_they_set_one():
    user = owner()
    assert not user.has_usable_password()
    client = follow(links.login_link("/", user))
    form = {"new_password1": "a long phrase", "new_password2": "a long phrase"}
    assert client.post("/password", form).status_code == 302
    assert sign_in("a long phrase", username="admin") == SIGNED_IN
    assert "old_password" in client.post("/password", form).context["form"].errors


def test_a_user_who_is_called_admin_is_not_made_the_owner(make_user):
    namesake = make_user("viewer", username="admin")
    assert owner() != namesake
