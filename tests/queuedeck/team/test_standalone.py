"""The real site in a real browser: invitations, and single sign-on with a provider of our own."""

from contextlib import contextmanager
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect

from queuedeck.services.team.provider import groups_in
from tests.dashboard.helpers import button, confirm, row
from tests.queuedeck.site.programs import QUEUEDECK, Program, site_of
from tests.queuedeck.team.provider import CLIENT_ID, CLIENT_SECRET, new_key, running_provider

NO_ACCESS, FAILED = "You do not have access", "Single sign-on did not work"


@contextmanager
def serving(directory, owner, *flags, **variables):
    with Program(
        *QUEUEDECK, "serve", "--port=0", "--data-dir", directory, *flags, **variables
    ) as program:
        owner.goto(program.link())
        yield site_of(program.link())


def invite(owner, site, name):
    owner.goto(site)
    owner.get_by_label("Account and preferences").click()
    owner.get_by_role("link", name="Team").click()
    button(owner, "Invite").click()
    owner.locator("#dialog").get_by_label("Name").fill(name)
    owner.get_by_label("Role").select_option("operator")
    owner.get_by_label("Queues").fill("mail-*, billing")
    owner.click("#confirm")
    return owner.locator("#secret").inner_text()


def role_of(owner, site, name):
    return owner.request.get(f"{site}api/v1/members/{name}").json().get("role")


def heading(page, text):
    expect(page.locator("h1")).to_have_text(text)


def test_someone_joins_by_link_and_is_deactivated(new_page, tmp_path):
    owner, ann = new_page(), new_page()
    with serving(tmp_path, owner) as site:
        assert owner.request.get(f"{site}oidc/start").status == 404
        ann.goto(invite(owner, site, "ann"))
        for field in ann.locator("[type=password]").all():
            field.fill("a long password")
        button(ann, "Join").click()
        heading(ann, "Overview")

        owner.goto(f"{site}team")
        expect(row(owner, "ann")).to_contain_text("mail-*, billing")
        button(row(owner, "admin"), "Deactivate").click()
        confirm(owner, "Deactivate admin?", "")
        expect(owner.locator("#dialog")).to_contain_text("last administrator")
        owner.keyboard.press("Escape")
        button(row(owner, "ann"), "Deactivate").click()
        confirm(owner, "Deactivate ann?", "Deactivated ann.")
        ann.goto(site)
        heading(ann, "Sign in")
        owner.goto("about:blank")


class SingleSignOn:
    def __init__(self, provider, site, owner, page):
        self.provider, self.site, self.owner, self.page = provider, site, owner, page

    def sign_in(self, name, groups=None, at="", link="Sign in with single sign-on", **claims):
        """In a browser with no session. The subject is the name, unless `sub` is given."""
        self.provider.claims = {"sub": name, "preferred_username": name, **claims}
        self.provider.claims |= {"groups": groups} if groups else {}
        self.page.goto("about:blank")
        self.page.context.clear_cookies()
        self.page.goto(urljoin(self.site, at))
        self.page.get_by_role("link", name=link).click()
        button(self.page, "Authorize").click()
        return self.page.locator("h1").inner_text()

    def member(self, name):
        return self.owner.request.get(f"{self.site}api/v1/members/{name}").json()


@pytest.fixture(scope="module")
def site_with_provider(tmp_path_factory, browser):
    directory = tmp_path_factory.mktemp("site")
    with running_provider() as provider, browser.new_context() as context:
        (config := directory / "site.toml").write_text(
            f'oidc_issuer = "{provider.issuer}"\noidc_client_id = "{CLIENT_ID}"\n'
            '[oidc_roles]\nEveryone = "viewer"\nSRE = "admin"\n'
        )
        variables = {"QUEUEDECK_OIDC_CLIENT_SECRET": CLIENT_SECRET, "no_proxy": "localhost"}
        owner = context.new_page()
        with serving(directory / "data", owner, "--config", config, **variables) as site:
            yield provider, site, owner


@pytest.fixture
def sso(site_with_provider, page):
    provider = site_with_provider[0]
    provider.userinfo, provider.signing_key = {}, provider.published_key
    return SingleSignOn(*site_with_provider, page)


def test_the_role_follows_the_groups(sso):
    assert sso.sign_in("ann", ["Everyone", "SRE"], at="workers") == "Workers"
    assert sso.member("ann")["role"] == "admin"
    sso.page.goto(f"{sso.site}password")
    heading(sso.page, "No password needed")
    assert sso.sign_in("renamed", "Everyone", sub="ann") == "Overview"
    assert sso.member("ann")["role"] == "viewer"
    assert sso.sign_in("ann", ["Sales"]) == NO_ACCESS
    assert sso.member("ann")["role"] is None


def test_groups_may_come_from_userinfo(sso):
    sso.provider.userinfo = {"groups": ["SRE"]}
    assert sso.sign_in("bo", at="login?next=//localhost:1/") == "Overview"
    assert sso.member("bo")["role"] == "admin"


def test_an_unknown_user_gets_nothing_until_invited(sso):
    assert sso.sign_in("guest") == NO_ACCESS
    assert sso.page.request.get(f"{sso.site}api/v1/queues").status == 401
    assert sso.member("guest")["code"] == "not_found"
    link = invite(sso.owner, sso.site, "A guest")
    assert sso.sign_in("guest", at=link, link="Sign in to accept") == "Join the team"
    button(sso.page, "Accept as guest").click()
    heading(sso.page, "Overview")
    assert (sso.sign_in("guest"), sso.member("guest")["role"]) == ("Overview", "operator")


def test_a_local_accounts_name_is_not_a_way_in_and_deactivation_holds(sso):
    assert sso.sign_in("admin", ["Everyone"]) == "Overview"
    assert sso.member("admin-2")["role"] == "viewer"
    sso.owner.goto(f"{sso.site}team")
    button(row(sso.owner, "admin-2"), "Deactivate").click()
    confirm(sso.owner, "Deactivate admin-2?", "Deactivated")
    assert sso.sign_in("admin", ["SRE"]) == NO_ACCESS


def test_a_token_that_is_not_right_is_refused(sso):
    for wrong in ({"aud": "another"}, {"iss": "http://localhost"}, {"exp": 1}, {"nonce": "old"}):
        assert sso.sign_in("cy", ["SRE"], **wrong) == FAILED, wrong
    sso.provider.signing_key = new_key()
    assert sso.sign_in("cy", ["SRE"]) == FAILED
    sso.page.goto(f"{sso.site}oidc/callback?code=old&state=old")
    heading(sso.page, FAILED)
    assert sso.member("cy")["code"] == "not_found"


@pytest.mark.parametrize(
    ("name", "claims", "groups"),
    [
        ("groups", {}, None),
        ("groups", {"groups": []}, []),
        ("groups", {"groups": ["a", 7, {"b": 1}]}, ["a"]),
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, ["a"]),
        ("https://example.com/groups", {"https://example.com/groups": "a"}, ["a"]),
    ],
)
def test_where_providers_put_groups(deck, name, claims, groups):
    deck(OIDC_GROUPS_CLAIM=name)
    assert groups_in(claims) == groups
