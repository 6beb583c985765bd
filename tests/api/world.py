"""A queue with something for every action to work on."""

from datetime import timedelta

from django.contrib.auth import get_user_model
from django.utils import timezone

from queuecore import ops
from queuecore.ops.consume import workers
from queuecore.ops.produce.plans import make_entries
from queuecore.ops.produce.saved_calls import dump_call
from queuedeck.auth.access import Caller
from queuedeck.auth.roles import set_role
from queuedeck.models import AuditEntry, QueueScope, Token
from queuedeck.models.alerts import AlertRule
from queuedeck.models.operations import Operation
from queuedeck.models.outbox import OutboxEntry
from queuedeck.models.team import Membership
from queuedeck.services.access_log.recording import postponed
from queuedeck.services.known_queues import remember
from queuedeck.services.team import invitations
from tests.queuecore.ops.helpers import claim, fail_next
from tests.queuecore.worker.helpers import publish_heartbeat

QUEUE = "payroll"
WORKER = "payroll-worker"


def build_world(connection, raw, user):
    """Replaces what is under the connection's prefix. Returns a target for each kind of thing."""
    if keys := list(raw.scan_iter(f"{connection.prefix}:*", count=10_000)):
        raw.delete(*keys)
    queue = connection.queue(QUEUE)
    queue.set_group_limits("ledger", ordered=True)
    queue.add("pay", {"password": "hunter22"}, job_id="broken", group="ledger")
    fail_next(queue)
    for job_id in ("running", "ready"):
        queue.add("pay", {"password": "hunter22"}, job_id=job_id)
    queue.add("pay", job_id="later", delay=3600)
    claim(queue)
    queue.upsert_job_scheduler("monthly", pattern="0 9 1 * *")
    beat(queue)
    remember(QUEUE)
    operation = Operation.objects.create(
        action="retry",
        queue=QUEUE,
        queues=[QUEUE],
        as_of=timezone.now(),
        holder="elsewhere",
        held_until=timezone.now() + timedelta(hours=1),
    )
    entry = AuditEntry.objects.create(actor="someone", action="pause_queue", queue=QUEUE)
    token = Token.issue(user)[0]
    rows = {"operation": operation, "token": token, "auditentry": entry, **_alert_rows()}
    return {kind: str(row.pk) for kind, row in rows.items()} | _team_rows() | _outbox_rows(queue)


def _outbox_rows(queue):
    entries = make_entries(ops.ref(queue), [{"name": "pay", "data": {"password": "hunter22"}}])
    stored = {"queue": QUEUE, "jobs": 1, "call": dump_call(entries, None), "error": "Refused."}
    row = OutboxEntry.objects.create(**stored)
    return {"outbox": f"{row._state.db}-{row.pk}"}


def _alert_rows():
    rule = AlertRule.objects.create(name="Pay", queue="pay*", when="no_workers")
    times = dict.fromkeys(("since", "updated_at", "fired_at"), timezone.now())
    alert = rule.alerts.create(when=rule.when, queue=QUEUE, status="firing", **times)
    return {"rule": rule, "alert": alert}


@postponed()
def _team_rows():
    for name in ("present", "absent"):
        member, _ = get_user_model().objects.get_or_create(username=name)
        QueueScope.objects.get_or_create(user=member, pattern="pay*")
    set_role(get_user_model().objects.get(username="present"), "viewer")
    Membership.objects.get_or_create({"suspended_role": "viewer"}, user=member)
    invitation, path = invitations.issue(Caller.system(), "guest", "viewer", ["pay*"])
    secret = path.rpartition("/")[2]
    return {
        "reactivate": "absent",
        "member": "present",
        "invitation": str(invitation.pk),
        "secret": secret,
    }


def beat(queue):
    load = workers.QueueLoad(queue.name, 1, 0, 0, 0, [], [])
    process = {"name": WORKER, "host": "box", "pid": 1, "queue_count": 1, "uptime_ms": 1}
    publish_heartbeat(queue, WORKER, process, load)


def target_of(name, world):
    """What the action, route or command of this name works on."""
    targets = {
        **world,
        "scheduler": "monthly",
        "worker": WORKER,
        "retry": "broken",
        "group": "ledger",
    }
    return next((target for word, target in targets.items() if word in name.lower()), "later")
