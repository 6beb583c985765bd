from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.backends import BaseBackend
from django.contrib.auth.models import AnonymousUser, Group
from django.contrib.auth.models import Permission as DjangoPermission
from django.core.management import call_command
from django.test import RequestFactory

from queuecore import Connection, InvalidInput, NotFound, QueueNotFound
from queuecore.ops.consume import outcomes
from queuedeck import exactjson
from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.roles import set_role
from queuedeck.auth.tokens import token_caller
from queuedeck.errors import Forbidden, NotAuthenticated, ReadOnly
from queuedeck.models import AuditEntry, QueueScope, Token
from queuedeck.services.actions import all_actions, perform
from queuedeck.services.queries.audit import list_audit
from queuedeck.services.queries.capabilities import capabilities
from queuedeck.services.queries.flows import flow_tree
from queuedeck.services.queries.health import redis_health
from queuedeck.services.queries.job_detail import get_job
from queuedeck.services.queries.jobs import list_jobs
from queuedeck.services.queries.leases import list_leases
from queuedeck.services.queries.queues import list_queues, queue_bands
from queuedeck.services.queries.schedulers import get_scheduler, list_schedulers
from queuedeck.services.queries.tokens import list_tokens
from queuedeck.services.queries.workers import list_workers
from tests.queuecore.ops.helpers import claim, fail_next, finish
from tests.support.redis_server import RedisServer

LISTS = (list_queues, list_jobs, list_leases, list_schedulers, list_workers, list_audit)


def held(caller):
    return {kind.value for kind in Permission if caller.may(kind)}


def bearer(secret):
    return token_caller(RequestFactory().get("/", HTTP_AUTHORIZATION=f"Bearer {secret}"), "api")


def command(caller, queue="jobs", **message):
    return perform(caller, "run_command", queue, arguments={"message": message}).value


def test_roles(caller_for, staff, viewer, operator, administrator, admin_user):
    assert held(caller_for(staff)) == set()
    assert held(caller_for(viewer)) == {"view"}
    assert held(caller_for(operator)) == {
        *("view", "retry", "cancel", "reschedule", "promote", "pause", "clean", "alerts", "signal")
    }
    assert held(caller_for(administrator)) == held(caller_for(admin_user)) == set(Permission)
    set_role(administrator, "viewer")
    administrator.user_permissions.add(DjangoPermission.objects.get(codename="drain"))
    assert held(caller_for(administrator)) == {"view", "drain"}


def test_everything_is_closed_without_the_view_permission(caller_for, staff, make_user):
    inactive = make_user("admin", is_active=False)
    for caller, error in (
        (Caller(AnonymousUser(), "api"), NotAuthenticated),
        (caller_for(staff), Forbidden),
        (caller_for(inactive), Forbidden),
    ):
        for read in (*LISTS, list_tokens, capabilities, redis_health):
            with pytest.raises(error):
                read(caller)
        for name in all_actions():
            with pytest.raises(error):
                perform(caller, name, "jobs", "1")
    assert not AuditEntry.objects.exists()


class EveryoneViews(BaseBackend):
    def has_perm(self, user_obj, perm, obj=None):
        return perm == "queuedeck.view"


def test_a_hosts_own_authentication_backend_is_asked(settings, caller_for, staff):
    settings.AUTHENTICATION_BACKENDS = [f"{__name__}.EveryoneViews"]
    assert held(caller_for(staff)) == {"view"}


def test_an_operator_cleans_only_finished_jobs_and_a_denial_is_recorded(
    caller_for, operator, queue
):
    queue.add("n")
    caller = caller_for(operator)
    perform(caller, "clean_queue", "jobs", arguments={"state": "failed"})
    with pytest.raises(Forbidden):
        perform(caller, "clean_queue", "jobs", arguments={"state": "waiting"})
    with pytest.raises(Forbidden):
        command(caller, cmd="clean", state="wait")
    assert queue.counts()["waiting"] == 1
    assert list(AuditEntry.objects.values_list("outcome", flat=True)) == [
        "denied",
        "denied",
        "done",
    ]
    assert get_job(caller, "jobs", "1").actions == ("cancel_job", "reschedule_job")


@pytest.mark.parametrize(
    ("pattern", "seen", "unseen"),
    [
        ("mail", ["mail"], ["mail2", "Mail", "eu:mail", "mail\n"]),
        ("mail-*", ["mail-", "mail-eu/1"], ["mail", "xmail-1"]),
        ("*a*a", ["aa", "banana"], ["a", "aab"]),
        ("[x]?.", ["[x]?."], ["xy.", "[x]?a"]),
        ("eu:*", ["eu:mail"], ["mail"]),
    ],
)
def test_patterns(caller_for, make_user, pattern, seen, unseen):
    caller = caller_for(make_user("viewer", queues=[pattern]))
    assert [name for name in seen + unseen if caller.sees(name)] == seen


def test_a_groups_patterns_add_to_the_users(caller_for, make_user):
    user = make_user("viewer", queues=["a"])
    QueueScope.objects.create(group=Group.objects.create(name="team"), pattern="b")
    assert not caller_for(user).sees("b")
    user.groups.add(Group.objects.get(name="team"))
    assert [name for name in "abc" if caller_for(user).sees(name)] == ["a", "b"]


def test_a_hidden_queue_appears_nowhere(caller, caller_for, make_user, connection, queue):
    hidden = connection.queue("payroll")
    child = {"name": "c", "queue": "payroll", "job_id": "c", "on_failure": "fail_parent"}
    middle = {"name": "m", "queue": "jobs", "job_id": "m", "children": [child]}
    perform(
        caller, "add_flow", "payroll", arguments={"flow": {"name": "top", "children": [middle]}}
    )
    fail_next(hidden)
    [doomed] = claim(queue)
    finish(queue, outcomes.failed(doomed, doomed.deferred_failure, doomed.deferred_failure, None))
    perform(caller, "save_scheduler", "payroll", "s", {"every_ms": 60_000})
    claim(hidden)

    limited = caller_for(make_user("admin", queues=["jobs"]))
    answers = [read(limited) for read in LISTS]
    answers += get_job(limited, "jobs", "m"), flow_tree(limited, "jobs", "m")
    answers += command(limited, cmd="getJob", jobId="m"), command(limited, cmd="getJobs")
    assert "payroll" in exactjson.render(get_job(caller, "jobs", "m"))
    assert "payroll" not in exactjson.render(answers)
    assert sum(get_job(limited, "jobs", "m").children.values()) == 0

    parent = {"parent": {"id": "c", "queue": f"{connection.prefix}:payroll"}}
    for attempt in (
        lambda: get_job(limited, "payroll", "c"),
        lambda: list_jobs(limited, "payroll"),
        lambda: command(limited, "payroll", cmd="getJobCounts"),
        lambda: perform(limited, "pause_queue", "payroll"),
        lambda: perform(limited, "add_job", "jobs", arguments={"name": "n", "opts": parent}),
        lambda: command(limited, cmd="add", jobopts=parent),
        lambda: perform(
            limited, "add_flow", "jobs", arguments={"flow": {"name": "n", "children": [child]}}
        ),
    ):
        with pytest.raises(QueueNotFound, match="There is no queue 'payroll'"):
            attempt()
    with pytest.raises(Forbidden):
        perform(limited, "delete_job", "jobs", "m")
    with pytest.raises(Forbidden):
        command(limited, cmd="removeJob", jobId="m")
    assert hidden.get_job("c")


def test_a_queue_has_no_second_spelling(deck, caller, queue):
    queue.add("n")
    deck(AUTHORIZE=lambda user, action, queue, job: queue != "jobs")
    with pytest.raises(InvalidInput):
        get_job(caller, ":jobs", "1")


def test_the_hook_gets_user_action_queue_and_job(deck, caller, queue):
    def authorize(user, action, queue, job):
        if job and job.name == "private":
            return False
        return (user.username, action, queue, job and job.name) != ("boss", "cancel", "jobs", "pay")

    deck(AUTHORIZE=authorize)
    queue.add_bulk([{"name": name} for name in ("pay", "private", "mail")])
    rows = list_jobs(caller).items
    assert [(row.name, "cancel_job" in row.actions) for row in rows] == [
        ("pay", False),
        ("mail", True),
    ]
    assert [job["name"] for job in command(caller, cmd="getJobs")] == ["mail", "pay"]
    with pytest.raises(Forbidden):
        perform(caller, "cancel_job", "jobs", "1")
    with pytest.raises(NotFound):
        get_job(caller, "jobs", "2")
    with pytest.raises(NotFound):
        command(caller, cmd="removeJob", jobId="2")
    assert perform(caller, "cancel_job", "jobs", "3").value.state == "cancelled"


@pytest.mark.parametrize(
    ("state", "action", "arguments"),
    [
        ("failed", "clean_queue", {"state": "failed"}),
        ("waiting", "drain_queue", {}),
        ("delayed", "drain_queue", {"delayed": True}),
        ("failed", "obliterate_queue", {}),
        ("failed", "set_retention", {"state": "failed", "count": 0}),
        ("failed", "run_command", {"message": {"cmd": "clean", "state": "failed"}}),
        ("failed", "run_command", {"message": {"cmd": "retryJobs"}}),
        ("delayed", "run_command", {"message": {"cmd": "promoteJobs"}}),
        ("delayed", "run_command", {"message": {"cmd": "drain", "delayed": True}}),
        ("waiting", "run_command", {"message": {"cmd": "stopAndRemoveAllJobs"}}),
    ],
    ids=str,
)
def test_an_action_on_a_whole_queue_heeds_the_hook_for_each_job(
    deck, caller, queue, state, action, arguments
):
    deck(AUTHORIZE=lambda user, kind, name, job: kind == "view" or not job or job.name != "payout")
    for name in ("mail", "payout"):
        queue.add(name, delay=600 if state == "delayed" else 0)
        if state == "failed":
            fail_next(queue)
    with pytest.raises(Forbidden, match="bulk action"):
        perform(caller, action, "jobs", arguments=arguments)
    assert queue.counts()[state] == 2
    assert AuditEntry.objects.get().outcome == "denied"

    queue.remove_job("2")
    perform(caller, action, "jobs", arguments=arguments)
    assert AuditEntry.objects.first().outcome == "done"


def test_a_protected_job_that_would_be_spared_does_not_stop_a_clean(deck, caller, queue):
    deck(AUTHORIZE=lambda user, kind, name, job: job is None)
    queue.add("payout")
    assert command(caller, cmd="clean", state="wait", grace=60_000) == []
    for arguments in ({"state": "waiting", "grace_ms": 60_000}, {"state": "failed"}):
        assert perform(caller, "clean_queue", "jobs", arguments=arguments).count == 0


def test_a_new_role_from_the_command_line_is_recorded(deck, caller):
    for role in ("viewer", "viewer", "admin"):
        call_command("queuedeck_token", "ann", "--role", role)
    entries = list_audit(caller, action="set_role").items
    assert [(entry.target, entry.arguments["role"]) for entry in entries] == [
        ("ann", "admin"),
        ("ann", "viewer"),
    ]


@pytest.mark.parametrize("keys", ["~*", "%R~*"])
def test_read_only_mode_works_with_a_redis_user_that_cannot_write(deck, caller, prefix, keys):
    user = f"user reader on >pw-7f3a {keys} +@all -@write -@admin"
    with RedisServer(config=[user]) as server, Connection(server.url, prefix) as connection:
        queue = connection.queue("jobs")
        queue.add_flow({"name": "a", "job_id": "a", "children": [{"name": "b"}, {"name": "c"}]})
        fail_next(queue)
        claim(queue)
        queue.upsert_job_scheduler("s", pattern="0 9 * * *")
        url = server.url.replace("://", "://reader:pw-7f3a@")
        deck(REDIS_URL=url, READ_ONLY=True)

        assert [len(read(caller).items) for read in LISTS] == [1, 4, 1, 1, 0, 0]
        assert len(list_jobs(caller, q="boom").items) == 1
        assert len(flow_tree(caller, "jobs", "a").children) == 2
        assert get_job(caller, "jobs", "a").actions == ("reveal_job",)
        assert len(get_scheduler(caller, "jobs", "s").next_runs) == 5
        assert queue_bands(caller, "jobs") == []
        assert command(caller, cmd="getJobCounts")["failed"] == 1
        assert redis_health(caller)[0].up
        assert "pw-7f3a" not in exactjson.render(redis_health(caller))
        assert capabilities(caller).permissions == ["view", "reveal"]

        for name, action in all_actions().items():
            if action.permission.writes or action.subject == "token":
                with pytest.raises(ReadOnly):
                    perform(caller, name, "jobs", "a")
        with pytest.raises(ReadOnly):
            command(caller, cmd="pause")
        with server.client() as client:
            assert [entry for entry in client.acl_log() if "client" not in entry["object"]] == []


def test_a_token_is_stored_hashed_and_its_revocation_holds_at_once(caller_for, viewer):
    made = perform(caller_for(viewer), "create_token", arguments={"name": "ci"}).value
    assert made.secret not in repr(list(Token.objects.values()))
    assert bearer(made.secret).user == viewer
    perform(caller_for(viewer), "revoke_token", target=made.token.id)
    with pytest.raises(NotAuthenticated, match="revoked"):
        bearer(made.secret)


def test_expired_unknown_and_deactivated_tokens_are_refused(viewer, make_user, token_for):
    expired = token_for(viewer, expires_at=datetime.now(UTC) - timedelta(seconds=1))
    for secret in (expired, "qd_nonsense", "", token_for(make_user("admin", is_active=False))):
        with pytest.raises(NotAuthenticated):
            bearer(secret)


def test_a_request_with_a_token_only_reads(operator, token_for, django_assert_num_queries):
    secret = token_for(operator)
    bearer(secret)
    with django_assert_num_queries(6) as seen:
        assert bearer(secret).may("retry", "jobs")
    assert all(query["sql"].lstrip("(").startswith("SELECT") for query in seen.captured_queries)
    set_role(operator, "viewer")
    assert not bearer(secret).may("retry", "jobs")


def test_tokens_give_no_more_than_their_maker_has(
    caller, caller_for, viewer, admin_user, token_for
):
    with pytest.raises(Forbidden):
        perform(caller, "create_token", arguments={"user": admin_user.username})
    theirs = perform(caller_for(admin_user), "create_token", arguments={"user": "boss"}).value.token
    with pytest.raises(NotFound):
        perform(caller_for(viewer), "revoke_token", target=theirs.id)
    assert list_tokens(caller_for(viewer)).items == []

    end = datetime.now(UTC) + timedelta(hours=1)
    child = perform(bearer(token_for(viewer, expires_at=end)), "create_token").value.token
    assert child.expires_at == end
    assert perform(caller, "revoke_token", target=child.id).value.status == "revoked"
