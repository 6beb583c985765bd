"""Changes to who may do what are recorded, and a removal never widens access unannounced."""

from io import StringIO

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from django.db import connections
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from queuedeck.access_log.recording import record_all, unknown_actor
from queuedeck.actions import perform
from queuedeck.duties import Turn, access_log
from queuedeck.models import AuditEntry, QueueScope, Token
from queuedeck.reads.audit import list_audit
from queuedeck.sql import database_alias


@pytest.fixture
def team(deck):
    group = Group.objects.create(name="team")
    QueueScope.objects.create(group=group, pattern="mail-*")
    return group


@pytest.fixture
def ann(make_user, team):
    user = make_user("operator", username="ann")
    user.groups.add(team)
    return user


@pytest.fixture
def root(make_user, session_client):
    return session_client(make_user(username="root", is_superuser=True))


@pytest.fixture
def about(ann, root, caller, caller_for):
    """`about("ann")`: the entries since the set-up, oldest first."""
    record_all(unknown_actor())
    AuditEntry.objects.all().delete()

    def entries(name, reader=None):
        found = list_audit(caller_for(reader) if reader else caller, user=name).items
        return [(entry.actor, entry.action, entry.detail) for entry in reversed(found)]

    return entries


def admin_url(row, view):
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{view}", args=[row.pk])


def test_the_admins_user_form_names_who_changed_what(root, ann, team, about):
    viewers = Group.objects.get(name="Queuedeck viewer")
    form = {"username": "ann", "is_active": "on", "is_superuser": "on"}
    form |= {
        "groups": [team.pk, viewers.pk],
        "date_joined_0": "2020-01-01",
        "date_joined_1": "0:00",
    }
    assert root.post(admin_url(ann, "change"), form).status_code == 302
    assert about("ANN") == [
        ("root", "edit_user", "No longer staff. Made a superuser."),
        ("root", "edit_user", "Removed from Queuedeck operator."),
        ("root", "edit_user", "Added to Queuedeck viewer."),
    ]


def test_the_orm_is_recorded_from_either_side(ann, team, about):
    reveal = Permission.objects.get(codename="reveal")
    ann.user_permissions.add(reveal)
    reveal.user_set.clear()
    team.permissions.add(reveal)
    Group.objects.get(name="Queuedeck admin").user_set.add(ann)
    ann.is_active = False
    ann.save()
    token = Token.issue(ann, "ci")[0]
    token.delete()
    assert [detail for _, _, detail in about("ann")] == [
        "Granted queuedeck.reveal.",
        "No longer holds queuedeck.reveal.",
        "Granted queuedeck.reveal.",
        "Added to Queuedeck admin.",
        "Deactivated.",
        "Created token ci for ann.",
        "Deleted token ci of ann.",
    ]
    assert set(AuditEntry.objects.values_list("actor", "interface")) == {("system", "python")}


def test_a_write_without_signals_is_found_once_and_blamed_on_nobody(root, ann, about):
    User.objects.filter(pk=ann.pk).update(is_superuser=True)
    root.post(reverse("admin:queuedeck_queuescope_add"), {"user": ann.pk, "pattern": "x"})
    QueueScope.objects.filter(pattern="x").update(pattern="*")
    for _ in range(2):
        access_log.run(Turn())
    assert about("ann") == [
        ("system", "edit_user", "Made a superuser."),
        ("root", "add_scope", "Added the scope ann: x"),
        ("system", "edit_scope", "Changed the scope ann: x to ann: *"),
    ]


def test_a_projects_other_users_stay_out_of_the_log(about, django_assert_num_queries):
    customer = User.objects.create_user("customer")
    customer.groups.add(Group.objects.create(name="customers"))
    with django_assert_num_queries(1):
        customer.save(update_fields=["last_login"])
    with django_assert_num_queries(2):
        customer.save()
    customer.delete()
    access_log.run(Turn())
    assert not AuditEntry.objects.exists()


def give_away(ann, team):
    scope = team.queue_scopes.get()
    scope.group = Group.objects.create(name="others")
    scope.save()


def leave_without_signals(ann, team):
    User.groups.through.objects.filter(group=team).delete()
    access_log.run(Turn())


@pytest.mark.parametrize(
    "lose",
    [
        lambda ann, team: team.delete(),
        lambda ann, team: Group.objects.filter(name="team").delete(),
        lambda ann, team: ann.groups.remove(team),
        lambda ann, team: team.user_set.clear(),
        give_away,
        leave_without_signals,
    ],
)
def test_losing_the_last_scope_leaves_no_queue(ann, team, about, caller_for, lose):
    lose(ann, team)
    assert not any(map(caller_for(ann).sees, ["mail-eu", "payroll"]))
    assert ("system", "add_scope", "Added the scope ann: no queue") in about("ann")
    QueueScope.objects.create(user=ann, pattern="payroll")
    assert [scope.pattern for scope in ann.queue_scopes.all()] == ["payroll"]


def test_a_scope_that_goes_without_signals_widens_nothing_unannounced(ann, team, about, caller_for):
    QueueScope.objects.update(group=Group.objects.create(name="others"))
    assert not caller_for(ann).sees("payroll")
    QueueScope.objects.update(group=team)
    assert caller_for(ann).sees("mail-eu")
    with connections[database_alias()].cursor() as cursor:
        cursor.execute("DELETE FROM queuedeck_queuescope")
    assert not caller_for(ann).sees("payroll")
    access_log.run(Turn())
    assert caller_for(ann).sees("payroll")
    assert about("ann")[-1][1] == "lift_scopes"


def test_deleting_a_group_in_the_admin_says_what_became_of_its_members(root, team, about):
    page = root.post(admin_url(team, "delete"), {"post": "yes"}, follow=True)
    assert "ann has lost their last queue scope, and now sees no queue" in page.text
    assert ("root", "delete_group", "Deleted the group team.") in about("ann")


def test_deleting_the_last_scope_is_announced_before_and_after(root, ann, team, about, caller_for):
    url = admin_url(team.queue_scopes.get(), "delete")
    assert "ann will then see every queue." in root.get(url).text
    lifted = "The user ann has no scope left, and so sees every queue."
    assert lifted in root.post(url, {"post": "yes"}, follow=True).text
    assert caller_for(ann).sees("payroll")
    assert about("ann") == [
        ("root", "delete_scope", "Deleted the scope team: mail-*"),
        ("root", "lift_scopes", lifted),
    ]


def test_a_limited_operator_finds_their_own_changes_and_no_other_queue(
    ann, viewer, about, caller_for
):
    scope = QueueScope.objects.create(user=ann, pattern="payroll")
    scope.user = viewer
    scope.save()
    ann.groups.add(Group.objects.get(name="Queuedeck admin"))
    viewer.groups.clear()
    assert [action for _, action, _ in about("ann", ann)] == [
        "add_scope",
        "edit_scope",
        "edit_user",
    ]
    assert "edit_user" not in [action for _, action, _ in about("viewer", ann)]
    assert "payroll" not in repr(list_audit(caller_for(ann)).items)


def test_a_user_with_a_token_can_be_deleted_and_the_log_keeps_the_name(
    root, ann, about, caller_for
):
    token = perform(caller_for(ann), "create_token", arguments={"name": "ci"}).value.token
    listing = root.get(reverse("admin:queuedeck_token_changelist")).text
    assert "delete_selected" not in listing
    assert root.post(admin_url(ann, "delete"), {"post": "yes"}).status_code == 302
    assert not Token.objects.filter(pk=token.id).exists()
    assert about("ann") == [
        ("ann", "create_token", "Created token ci for ann."),
        ("root", "delete_token", "Deleted token ci of ann."),
        ("root", "delete_user", "Deleted the user ann."),
    ]


def test_a_superuser_can_delete_themselves(root, about):
    root.post(admin_url(User.objects.get(username="root"), "delete"), {"post": "yes"})
    assert about("root") == [("root", "delete_user", "Deleted the user root.")]


def test_a_command_records_each_change_once(about):
    call_command("queuedeck_token", "robot", "--role", "operator", stdout=StringIO())
    access_log.run(Turn())
    assert [action for _, action, _ in about("robot")] == ["set_role", "create_token"]
    assert set(AuditEntry.objects.values_list("interface", flat=True)) == {"cli"}


def test_many_users_at_once_are_not_compared_one_by_one(team, about):
    User.objects.bulk_create(User(username=f"many-{number}") for number in range(100))
    many = User.objects.filter(username__startswith="many-")
    customers = Group.objects.create(name="customers")
    with CaptureQueriesContext(connections[database_alias()]) as queries:
        customers.user_set.add(*many)
    assert len(queries) < 50
    team.user_set.add(*many)
    with CaptureQueriesContext(connections[database_alias()]) as queries:
        many.delete()
    assert sum("queuedeck_queuescope" in query["sql"] for query in queries) < 300
    assert [action for _, action, _ in about("many-7")] == ["edit_user", "delete_user"]
