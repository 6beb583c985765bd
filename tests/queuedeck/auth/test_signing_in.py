"""Everyone has a way in and a way out."""

import pytest
from django.test import Client
from django.urls import NoReverseMatch, reverse

from queuedeck.services.queries.audit import list_audit
from queuedeck.site import links, views
from queuedeck.templatetags.queuedeck_links import link
from tests.dashboard.helpers import said

NEW = {"new_password1": "a long phrase", "new_password2": "a long phrase"}


@pytest.fixture
def standalone(settings):
    settings.ROOT_URLCONF = "queuedeck.site.urls"
    settings.LOGIN_URL = "login"
    settings.LOGIN_REDIRECT_URL = "/"


def test_a_link_lets_a_forgotten_password_be_set_once(standalone, operator, client, caller):
    client.get(links.login_link("/", operator))
    assert "old_password" not in client.get("/admin/password_change/", follow=True).text
    assert "Your password is set." in said(client.post("/password", NEW, follow=True))
    assert Client().login(username="ops", password="a long phrase")
    assert "old_password" in client.get("/password").text
    (entry,) = list_audit(caller, user="ops").items
    assert (entry.actor, entry.action) == ("ops", "set_password")


def test_long_after_the_link_the_old_password_is_needed(standalone, operator, client, monkeypatch):
    monkeypatch.setattr(views, "RESET_SECONDS", -1)
    client.get(links.login_link("/", operator))
    assert "old_password" in client.post("/password", NEW).context["form"].errors


def test_the_admin_tells_someone_who_is_not_staff_where_to_go(
    standalone, make_user, session_client
):
    web = session_client(make_user("operator", username="ann", is_staff=False))
    page = said(web.get("/admin/", follow=True))
    assert "signed in as ann, who is not staff" in page
    assert "Go to the console Sign out" in page


@pytest.mark.parametrize("role", ["operator", None])
def test_a_project_with_no_logout_page_has_a_way_out(make_user, session_client, role):
    web = session_client(make_user(role, is_staff=False))
    assert f'action="{link("sign_out")}"' in web.get(link("overview")).text
    assert "You are signed out." in said(web.post(link("sign_out"), follow=True))
    assert web.get(link("overview")).status_code == 302


def test_signing_out_needs_the_csrf_token(operator):
    web = Client(enforce_csrf_checks=True)
    web.force_login(operator)
    assert web.post(link("sign_out")).status_code == 403


def test_a_project_gets_no_password_form_unless_it_asks():
    with pytest.raises(NoReverseMatch):
        reverse("queuedeck:sign_in")


def test_the_rest_docs_send_a_browser_to_sign_in(standalone, deck, client):
    assert client.get("/api/v1/docs").url == "/login?next=/api/v1/docs"
    for url, headers in (("docs", {"Authorization": "Bearer wrong"}), ("queues", {})):
        assert client.get(f"/api/v1/{url}", headers=headers).status_code == 401
