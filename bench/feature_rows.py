"""The table of `bench.features`. `feature_cells.Driver` says how each interface reads its cell.

A title gives the amount at the usual size.
"""

from django.db import transaction

from bench import feature_data as data
from queuecore.errors import QueueFull
from queuedeck.connections import get_queue
from queuedeck.models.outbox import OutboxEntry
from queuedeck.tasks import call, chain, enqueue_many, fan_out

Q = "/queues/{queue}"


class Feature:
    """`on` names a shared queue, or is a function that fills one for each interface.

    That function may return a context in which to measure. `check` sees that the work was done.
    """

    def __init__(self, title, on, check=lambda queue, n: True, **interfaces):
        self.title, self.check, self.interfaces = title, check, interfaces
        self.queue, self.prepare = (on, None) if isinstance(on, str) else (None, on)


def read(title, queue, path, cli, **others):
    """REST and the console have the same path."""
    return Feature(title, queue, rest=path, page=path, cli=cli, **others)


def act(title, on, name, model, route, cli, target="~", fields=None, method="POST", **others):
    """One action on a queue, or on a group or job of it."""
    fields, row = fields or {}, "{queue}" if target == "~" else f"{{queue}}/{target}"
    cells = {
        "rest": (Q + route, method, fields),
        "page": (f"/actions/{name}/{{queue}}/{target}", fields),
        "admin": (f"/{model}/", name, row, fields),
    }
    return Feature(title, on, cli=cli, **cells | others)


def bulk(title, prepare, verb, state, check, q="", fields=None, **others):
    fields, where = fields or {}, f"state={state}&q={q}"
    flags = [f"--{name} {value}" for name, value in {**fields, "search": q}.items() if value]
    body = {"action": verb, "queue": "{queue}", "state": state, **({"q": q} if q else {}), **fields}
    return Feature(
        title,
        prepare,
        check,
        rest=("/operations", "POST", body),
        page=(f"/actions/bulk_{verb}/{{queue}}/~?{where}", fields),
        admin=(f"/job/?queue={{queue}}&{where}", f"{verb}_job", None, fields),
        cli=f"{verb} --queue {{queue}} --state {state} {' '.join(flags)} --yes",
        **others,
    )


def holds(share, *states):
    return lambda queue, n: sum(queue.counts()[state] for state in states) == int(n * share)


def ready(share):
    return holds(share, "waiting", "prioritized")


def with_destination(stage, queue, n):
    data.failed(stage, queue, n)
    get_queue(f"{queue.name}-to").resume()


def calls(queue, count):
    return (call(data.resize.using(queue_name=queue.name), k, label="é") for k in range(count))


def enqueue_each(queue, n):
    for one in calls(queue, n // 10):
        one.enqueue()


def add_until_full(queue, n):
    queue.set_max_size(n)
    try:
        queue.add_bulk(data.items(n + 1, group=data.tenant))
    except QueueFull:
        queue.add_bulk(data.items(n - sum(queue.counts().values()), group=data.tenant))


def run_past_paused_name(queue, n):
    async def nothing(job):
        pass

    queue.pause_job_name("job")
    queue.add("other")
    data.run_jobs(queue, nothing)
    queue.resume_job_name("job")


# fmt: off
FEATURES = (
    Feature("Ask to drain 100 flows of ten", "families",
        python=lambda queue, n: queue.select_drain(),
        rest=("/confirmations", "POST", {"action": "drain_queue", "queue": "{queue}"}),
        page="/actions/drain_queue/{queue}/~", admin=("/queue/", "drain_queue", "{queue}")),
    Feature("Ask to cancel a flow of 1,000", "flows",
        python=lambda queue, n: queue.forecast("cancel", ["wide"]),
        rest=("/confirmations", "POST", {"action": "cancel_job", "queue": "flows", "id": "wide"}),
        page="/actions/cancel_job/flows/wide", admin=("/job/", "cancel_job", "flows/wide")),
    act("Drain 100 flows of ten", data.families, "drain_queue", "queue", "/drain",
        "drain {queue} --yes", check=holds(0, "waiting-children"),
        python=lambda queue, n: queue.drain(only=queue.select_drain())),
    Feature("Declare 100 schedules", data.empty, python=data.declare),
    Feature("Start again with those", "declared", python=data.declare),
    read("List them", "declared", "/schedulers?queue={queue}", "schedulers --queue {queue}",
        python=lambda queue, n: queue.get_job_schedulers(0, 49), admin="/scheduler/?queue={queue}"),
    Feature("Import 1,000 jobs", data.empty, ready(1), rest=(f"{Q}/import", "POST", "{file}"),
        page=("/actions/import_jobs/{queue}/~", {"content": "{file}"}),
        cli="import {queue} --content {file} --yes"),
    read("Export 100 flows of ten", "families", "/jobs/export?queue={queue}&format=csv",
        "export --queue {queue} --format csv", admin=("/job/?queue={queue}", "export_csv")),
    Feature("Enqueue 100 tasks singly", data.empty, ready(0.1), python=enqueue_each),
    Feature("The same in a transaction", data.empty, ready(0.1),
        python=transaction.atomic(enqueue_each)),
    Feature("Enqueue 1,000 tasks at once in a transaction", data.empty, ready(1),
        python=transaction.atomic(lambda queue, n: enqueue_many(calls(queue, n)))),
    read("List 1,000 stuck outbox entries", "stuck", "/outbox", "outbox", admin="/outboxentry/"),
    Feature("Send those", data.stuck, lambda queue, n: queue.counts()["waiting"],  # It has a limit.
        rest=(f"{Q}/outbox/retry", "POST"),
        page=("/actions/retry_outbox/{queue}/~", {}), cli="retry-outbox {queue}"),
    Feature("Discard those", data.stuck,
        lambda queue, n: not OutboxEntry.objects.filter(queue=queue.name).exists(),
        rest=(f"{Q}/outbox/discard", "POST"), page=("/actions/discard_outbox/{queue}/~", {}),
        cli="discard-outbox {queue} --yes"),
    Feature("Count 200 job names on each of 50 queues", data.busy_names, python=data.count_names),
    read("List job types", "queue-000", "/job-types?sort=run_p95", "job-types --sort run_p95"),
    read("One job type", "queue-000", f"{Q}/job-types/shop.tasks.task_7?period=week",
        "job-type {queue} shop.tasks.task_7 --period week"),
    Feature("Check 5 alert rules on 50 queues", "tenants", python=data.run_duty("alerts")),
    Feature("Check them again", "tenants", python=data.run_duty("alerts")),
    read("List 1,000 alerts", "tenants", "/alerts", "alerts"),
    read("List alert rules", "tenants", "/alert-rules", "alert-rules"),
    Feature("Preview a rule", "tenants",
        rest=("/alert-rules/preview", "POST", {"name": "New", "when": "backlog", "above": 1}),
        page="/actions/create_alert_rule/~/~"),
    Feature("Sample memory", "tenants", python=data.run_duty("memory")),
    read("List memory", "tenants", "/memory", "memory"),
    Feature("Probe a worker with 100 running jobs 100 times", data.busy_worker, python=data.probe),
    Feature("List 100 members", "tenants", rest="/members", page="/team", cli="members"),
    Feature("Change one's queues", "tenants",
        rest=("/members/member-0", "PATCH", {"queues": ["a*"]}),
        cli="edit-member member-1 --queues 'b*' --yes"),
    read("Search 10,000 audit entries", "tenants", "/audit?user=member-1&outcome=denied",
        "audit --user member-1 --outcome denied", admin="/auditentry/?q=nobody"),
    bulk("Move 1,000 failed jobs", with_destination, "move", "failed", holds(0, "failed"),
        fields={"to": "{queue}-to"}),
    read("List 5,000 groups", "tenants", f"{Q}/groups?sort=age", "groups {queue} --sort age",
        python=lambda queue, n: queue.get_groups("age"), admin="/group/?queue={queue}&sort=age"),
    Feature("List the groups of 50 queues", "tenants", admin="/group/"),
    act("Limit a group of 5,000", "tenants", "set_group_limits", "group", "/groups/big/limits",
        "set-group-limits {queue} big --concurrency 3", "big", {"concurrency": 2}, "PATCH",
        python=lambda queue, n: queue.set_group_limits("big", concurrency=4)),
    act("Limit 500 groups", data.grouped, "set_default_group_limits", "queue", "/group-limits",
        "set-default-group-limits {queue} --concurrency 2", "~", {"concurrency": 2}, "PATCH",
        check=lambda queue, n: queue.get_group_limits().concurrency == 2,
        python=lambda queue, n: queue.set_group_limits(concurrency=2)),
    act("Pause a group", "tenants", "pause_group", "group", "/groups/big/pause",
        "pause-group {queue} big", "big", check=lambda queue, n: queue.resume_group("big"),
        python=lambda queue, n: queue.pause_group("big")),
    read("Find one group's job among 10,000", "tenants", "/jobs?queue={queue}&q=group:tenant-7",
        "jobs --queue {queue} -q group:tenant-7", admin="/job/?queue={queue}&q=group:tenant-7"),
    bulk("Cancel a group of 500", data.grouped, "cancel", "ready", ready(0.5), "group:big",
        python=lambda queue, n: queue.change_jobs("cancel", map(data.long_id, range(0, n, 2)))),
    bulk("Retry 1,000 jobs of groups", data.failed, "retry", "failed", ready(1),
        python=lambda queue, n: queue.retry_jobs()),
    act("Pause a job name", "tenants", "pause_job_name", "queue", "/job-names/pause",
        "pause-job-name {queue} --name sync-1", fields={"name": "sync-1"},
        check=lambda queue, n: queue.resume_job_name("sync-1"),
        python=lambda queue, n: queue.pause_job_name("sync-1")),
    Feature("Run a job behind 1,000 of a paused name",
        lambda stage, queue, n: stage.fill(n, queue=queue), holds(1, "waiting"),
        python=run_past_paused_name),
    act("Set a maximum size", "tenants", "set_max_size", "queue", "/max-size",
        "set-max-size {queue} --max-size 9", fields={"max_size": 9}, method="PUT",
        python=lambda queue, n: queue.set_max_size(9)),
    Feature("Add 1,000 jobs up to it", data.empty, ready(1), python=add_until_full),
    Feature("Run 100 steps", data.empty, python=lambda queue, n: data.stepped(None, queue, n)),
    read("Read a job of 100 steps", "steps", f"{Q}/jobs/1", "job {queue} 1",
        python=lambda queue, n: queue.get_job("1").steps, admin="/job/{queue}/1/change/"),
    act("Retry it from its second step", data.stepped, "retry_from_step", "job",
        "/jobs/1/retry-from-step", "retry-from-step {queue} 1 --step part-1 --yes", "1",
        {"step": "part-1"}, check=holds(0, "failed"),
        python=lambda queue, n: queue.retry_from_step("1", "part-1")),
    act("Signal a job with 99 unread", data.signalled, "signal_job", "job", "/jobs/1/signal",
        "signal-job {queue} 1 --name go", "1", {"name": "go"},
        python=lambda queue, n: queue.signal("1", "go")),
    Feature("Suspend 1,000 jobs", data.empty, holds(1, "delayed"),
        python=lambda queue, n: data.suspended(None, queue, n)),
    read("Count 1,000 waits among 5,000", "waits", "/waits", "waits"),
    read("Find the one that waits for a signal", "waits", "/jobs?queue={queue}&q=waits:paid-0",
        "jobs --queue {queue} -q waits:paid-0", admin="/job/?queue={queue}&q=waits:paid-0"),
    *(
        Feature(f"Picture a flow {size}", "flows", rest=f"{Q}/jobs/{job}/flow",
            page=f"{Q}/jobs/{job}", admin=f"/job/flows/{job}/change/", cli=f"flow flows {job}")
        for job, size in (("wide", "of 20 parts and 1,000 jobs"), ("deep", "10 deep"))
    ),
    Feature("Enqueue a chain of 50", data.empty,
        python=lambda queue, n: chain(*calls(queue, min(n // 20, 900))).enqueue()),
    Feature("Enqueue a fan-out of 1,000", data.empty,
        python=lambda queue, n: fan_out(calls(queue, n)).enqueue()),
)
