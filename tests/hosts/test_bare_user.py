"""A user model without PermissionsMixin, and so without groups."""

from io import StringIO

import pytest
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.checks import run_checks
from django.core.management import CommandError, call_command
from django.test import Client

from queuedeck.jobs import get_queue
from queuedeck.models import Token
from tests.api.client import Api

PAGES = ["", "jobs", "queues/mail", "queues/mail/jobs/1", "audit", "operations", "tokens"]
ADMIN_PAGES = ["queue", "job", "scheduler", "worker", "auditentry", "token", "queuescope"]


def api_of(name):
    call_command("queuedeck_token", name, stdout=(secret := StringIO()))
    return Api(Client(headers={"Authorization": f"Bearer {secret.getvalue().strip()}"}))


def set_up():
    call_command("migrate", run_syncdb=True, verbosity=0)
    get_queue("mail").add("n")
    get_queue("hidden").add("n")
    user = get_user_model().objects.create(email="ops@example.com")
    for arguments in (["ops@example.com", "--role=viewer"], ["new@example.com"]):
        with pytest.raises(CommandError, match="has no PermissionsMixin"):
            call_command("queuedeck_token", *arguments)
    assert (get_user_model().objects.count(), Token.objects.count()) == (1, 0)
    return user


def use_with_own_permissions():
    user = set_up()
    assert run_checks(tags=["queuedeck", "admin"]) == []
    user.queue_scopes.create(pattern="mail")
    api, cancel = api_of(user.email), {"action": "cancel", "queue": "mail", "state": "waiting"}
    api.get("/queues/mail")
    api.get("/queues/hidden", 404)
    api.post("/operations", cancel, 403)
    user.is_admin = True
    user.save()
    assert api.post("/operations", cancel, 202)["changed"] == 1

    browser = Client()
    browser.force_login(user)
    admin = [f"admin/queuedeck/{page}/" for page in (*ADMIN_PAGES, "queuescope/add")]
    for page in (*PAGES, "admin/", *admin):
        assert browser.get(f"/{page}").status_code == 200, page
    user.delete()
    api.get("/queues", 401)


def use_with_no_permissions():
    user = set_up()
    assert [one.id for one in run_checks(tags=["queuedeck"])] == ["queuedeck.W006"]
    api_of(user.email).get("/queues", 403)
    browser = Client()
    browser.force_login(user)
    assert browser.get("/").status_code == 403


@pytest.mark.parametrize(
    ("model", "use"), [("Deciding", use_with_own_permissions), ("Plain", use_with_no_permissions)]
)
def test_it_works_and_roles_are_refused_with_the_cause(in_project, new_database, model, use):
    in_project(
        use,
        DATABASES={"default": new_database},
        INSTALLED_APPS=[*settings.INSTALLED_APPS, "tests.hosts.bare"],
        AUTH_USER_MODEL=f"bare.{model}",
    )
