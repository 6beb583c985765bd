"""The team in a project. The standalone site's own ways are in test_standalone.py."""

import threading
from datetime import UTC, datetime

import pytest
from django import db
from django.contrib.auth.models import Group, Permission
from django.test import Client

from queuecore.errors import QueueError
from queuedeck.auth.grants import load_grants
from queuedeck.models import AuditEntry, QueueScope
from queuedeck.models.team import Invitation
from queuedeck.services.actions import perform
from tests.api.conftest import api, api_for  # noqa: F401
from tests.dashboard.helpers import said, submit
from tests.queuedeck.terminal.conftest import cli  # noqa: F401

# ruff: noqa: F811


def invite(api, status=201, **values):
    return api.post("/invitations", {"name": "ann", "role": "operator", **values}, status)


def test_a_link_gives_its_role_and_queues_once(api, make_user, session_client):
    link = invite(api, queues=["mail-*"])["link"]
    assert link.rpartition("/")[2] not in str(
        [*Invitation.objects.values(), *AuditEntry.objects.values()]
    )
    stranger = Client()
    assert "Sign in to accept" in stranger.get(link).text  # As a chat's link preview would.
    assert "Sign in to accept" in stranger.post(link).text
    ann = session_client(make_user(username="ann"))
    assert "Accept as ann" in ann.get(link).text
    assert ann.post(link).url == "/"

    member = api.get("/members/ann")
    assert (member["role"], member["queues"]) == ("operator", ["mail-*"])
    assert session_client(make_user()).post(link).status_code == 404
    assert "accept_invitation" in [
        entry["action"] for entry in api.everything("/audit", user="ann")
    ]


def test_trying_ones_own_link_neither_demotes_nor_spends(api, administrator, session_client):
    link = invite(api)["link"]
    assert "has access already" in session_client(administrator).post(link).text
    assert (api.get("/members/boss")["role"], Invitation.objects.count()) == ("admin", 1)


@pytest.mark.parametrize("how", ["withdrawn", "expired", "sender demoted", "sender limited"])
def test_a_link_stops_working(api, api_for, make_user, session_client, how):
    made = invite(api_for(make_user("admin", username="sender")))
    if how == "withdrawn":
        api.delete(made["invitation"]["url"])
    elif how == "expired":
        Invitation.objects.update(expires_at=datetime.now(UTC))
    else:
        api.patch("/members/sender", {"role": "viewer"} if "demoted" in how else {"queues": ["a"]})
    assert session_client(ann := make_user()).post(made["link"]).status_code == 404
    assert not load_grants(ann).permissions


def test_a_link_does_not_open_the_queues_of_someones_other_groups(
    api_for, make_user, session_client
):
    link = invite(api_for(make_user("admin", ["mail"])), queues=["mail"])["link"]
    (ann := make_user()).groups.add(finance := Group.objects.create(name="Finance"))
    QueueScope.objects.create(group=finance, pattern="payroll")
    assert session_client(ann).post(link).status_code == 403
    assert (load_grants(ann).permissions, Invitation.objects.count()) == (set(), 1)


def test_the_command_line_prints_a_whole_link(cli, deck):
    deck(CONSOLE_URL="https://ops.example.com/queues")
    assert "https://ops.example.com/queues/join/" in cli("create-invitation --name ann").out


def test_a_project_that_uses_our_sign_in_gets_new_accounts(api, settings):
    settings.LOGIN_URL = "queuedeck:sign_in"
    assert "already" in invite(api, 400, name="BOSS")["detail"]
    assert "valid username" in invite(api, 400, name="two words")["detail"]
    link, ann = invite(api)["link"], Client()
    assert ann.post(link, {"new_password1": "a", "new_password2": "b"}).status_code == 200
    ann.post(link, {"new_password1": "long enough 1", "new_password2": "long enough 1"})
    assert ann.get("/").status_code == 200


def test_role_and_queues_are_set_apart(api, operator):
    assert api.patch("/members/ops", {"queues": ["a", "b*"]})["role"] == "operator"
    assert api.patch("/members/ops", {"role": "viewer"})["queues"] == ["a", "b*"]
    assert api.patch("/members/ops", {"queues": ["c"]})["queues"] == ["c"]
    assert api.patch("/members/ops", {"queues": []})["queues"] == []
    assert load_grants(operator) == ({"view"}, ())
    recorded = {entry["action"] for entry in api.everything("/audit", user="ops", actor="boss")}
    assert recorded == {"edit_member", "add_scope", "delete_scope", "lift_scopes"}


def test_saving_the_form_does_not_turn_no_queue_into_every_queue(
    make_user, session_client, administrator
):
    user = make_user("viewer", [QueueScope.NO_QUEUE], "ann")
    saved = submit(session_client(administrator), "edit_member", "", "ann", role="operator")
    assert (said(saved), load_grants(user).patterns) == ("ann has the role operator.", ("",))


def test_nobody_gives_queues_that_they_lack(api_for, make_user, administrator):
    api = api_for(make_user("admin", ["mail-*"], "lead"))
    make_user("viewer", ["mail-eu"], "ann")
    make_user("viewer", ["mail-eu", "payroll"], "bo")
    for queues in ([], ["*"], ["mail*"], ["mail-eu", "payroll"], ["*-eu"]):
        invite(api, 403, queues=queues)
        for name in ("ann", "lead"):
            api.patch(f"/members/{name}", {"role": "admin", "queues": queues}, 403)
    members = [(one["name"], one["role"], one["queues"]) for one in api.everything("/members")]
    assert members == [("ann", "viewer", ["mail-eu"]), ("lead", "admin", ["mail-*"])]
    for name in ("bo", "boss"):
        api.post(f"/members/{name}/deactivate", status=404)
    invite(api, queues=["mail-*-test"])

    QueueScope.objects.create(group=Group.objects.get(name="Queuedeck operator"), pattern="payroll")
    invite(api, 403, queues=["mail-eu"])
    api.patch("/members/ann", {"role": "operator"}, 403)


def test_nobody_gives_or_takes_permissions_that_they_lack(
    api, api_for, make_user, operator, viewer
):
    operator.user_permissions.add(Permission.objects.get(codename="team"))
    lead = api_for(operator)
    invite(lead, 403, role="admin")
    for name in ("viewer", "ops"):
        lead.patch(f"/members/{name}", {"role": "admin"}, 403)
    lead.patch("/members/boss", {"role": "viewer"}, 403)
    lead.post("/members/boss/deactivate", status=403)
    assert lead.patch("/members/viewer", {"role": "operator"})["role"] == "operator"

    make_user(username="root", is_superuser=True)
    api.patch("/members/root", {"queues": ["a"]}, 403)
    Group.objects.get(name="Queuedeck viewer").permissions.add(
        Permission.objects.get(codename="change_user")
    )
    invite(api, 403, role="viewer")


def test_the_last_administrator_stays(api, make_user):
    make_user("admin", ["mail"])
    make_user("admin", is_active=False)
    for change in ({"role": "operator"}, {"queues": ["mail"]}):
        assert "last administrator" in api.patch("/members/boss", change, 409)["detail"]
    api.post("/members/boss/deactivate", status=409)
    make_user("admin")
    assert api.post("/members/boss/deactivate")["status"] == "deactivated"


def test_two_administrators_cannot_both_go(transactional_db, make_user, caller_for):
    callers = [caller_for(make_user("admin")) for _ in range(2)]
    start, refused = threading.Barrier(2), []

    def leave(caller):
        start.wait()
        try:
            perform(caller, "deactivate_member", target=caller.name)
        except QueueError as error:
            refused.append(error.code)
        db.connections.close_all()

    threads = [threading.Thread(target=leave, args=[caller]) for caller in callers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert refused == ["conflict"]


def test_deactivation_ends_access_and_leaves_the_projects_account(
    api, api_for, make_user, session_client
):
    ann = make_user("operator", ["mail"], "ann")
    token, session = api_for(ann), session_client(ann)
    api.post("/members/ann/deactivate")
    token.get("/queues", 403)
    assert session.get("/").status_code == 403
    ann.refresh_from_db()
    assert ann.is_active
    api.patch("/members/ann", {"role": "admin"}, 409)
    member = api.post("/members/ann/reactivate")
    assert (member["role"], member["queues"], member["status"]) == ("operator", ["mail"], "active")
    token.get("/queues")


def test_what_the_project_decided_is_left_to_it(api, make_user):
    make_user(username="customer")
    make_user("viewer", username="left", is_active=False)
    make_user("viewer", username="special").user_permissions.add(
        Permission.objects.get(codename="view")
    )
    api.patch("/members/customer", {"role": "admin"}, 404)
    api.post("/members/left/reactivate", status=409)
    assert "admin" in api.post("/members/special/deactivate", status=409)["detail"]
    assert api.get("/members/special")["role"] == "viewer"
