"""Each condition against a real queue in that trouble, and one that only looks like it."""

import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from queuecore import Connection, ops
from queuedeck.models.alerts import Alert, AlertRule
from queuedeck.models.job_types import AttemptBucket
from queuedeck.models.outbox import OutboxEntry
from queuedeck.services.alerts import causes
from queuedeck.services.alerts.rules import all_rules, create_default_rules
from queuedeck.services.known_queues import remember
from tests.api.world import beat
from tests.dashboard.helpers import said
from tests.queuecore.ops.helpers import claim, fail_next
from tests.queuedeck.alerts.conftest import CONSOLE
from tests.support import wait_until
from tests.support.redis_server import RedisServer

AN_HOUR_AGO = {"opts": {"timestamp": datetime.now(UTC) - timedelta(hours=1)}}


def the_alert():
    return Alert.objects.get()


@pytest.fixture
def linked_page(web):
    """The text of the page that the one alert links to."""

    def read():
        response = web.get(f"/{the_alert().path}")
        assert response.status_code == 200
        return said(response)

    return read


def test_migrate_leaves_rules_that_need_no_set_up(db):
    assert {rule.when for rule in all_rules() if rule.enabled and rule.channels is None} >= {
        *("not_moving", "no_workers", "new_cause", "failure_rate", "schedule_missed"),
        *("outbox_backlog", "redis_down", "redis_memory"),
    }


def test_a_default_rule_that_was_deleted_or_edited_stays_so(defaults, api):
    first, second, *rest = api.everything("/alert-rules")
    api.delete(first["url"])
    edited = api.patch(second["url"], {"for_ms": 5})
    create_default_rules()
    assert api.everything("/alert-rules") == [edited, *rest]


def test_only_ready_jobs_are_a_backlog(rule, jobs, watch):
    rule(when="backlog", above=2)
    jobs("later", 9, delay=3600)
    jobs("at-the-limit", 2)
    jobs("mail", 2)
    jobs("mail", 1, priority=5)
    assert watch() == [("Rule", "mail")]
    assert (the_alert().value, the_alert().path) == (3, "jobs?queue=mail&state=ready")


def test_a_pattern_and_its_exceptions(rule, jobs, watch):
    rule(when="backlog", above=0, queue="pay-*", exclude=["*-test"])
    for name in ("pay-eu", "pay-test", "mail", "Pay-us"):
        jobs(name)
    assert watch() == [("Rule", "pay-eu")]


def test_the_oldest_job(rule, jobs, watch):
    rule(when="oldest_age", above="30m")
    jobs("fresh")
    jobs("old", **AN_HOUR_AGO)
    assert watch() == [("Rule", "old")]
    assert "has waited 1 hour" in the_alert().summary


def test_no_workers_is_an_alert_only_while_jobs_wait(defaults, jobs, watch):
    jobs("idle", delay=3600)
    beat(jobs("served"))
    jobs("abandoned")
    assert watch() == []
    assert watch(after=61) == [("No workers", "abandoned")]


def test_workers_that_take_nothing(rule, jobs, watch):
    rule(when="not_moving")
    beat(jobs("stuck", **AN_HOUR_AGO))
    held = jobs("held", **AN_HOUR_AGO)
    beat(held)
    held.rate_limit(3600)
    beat(by_name := jobs("by-name", **AN_HOUR_AGO))
    by_name.pause_job_name("work")
    beat(by_group := jobs("by-group", group="acme", **AN_HOUR_AGO))
    by_group.pause_group("acme")
    assert watch() == [("Rule", "stuck")]


def test_slots_that_are_all_held_by_hung_jobs(rule, jobs, watch, raw):
    rule(when="not_moving")
    for name, started in (("hung", 3000), ("busy", 60)):
        queue = jobs(name, 2, **AN_HOUR_AGO)
        queue.set_global_concurrency(1)
        (job,) = claim(queue)
        raw.hset(ops.ref(queue).key(job.id), "processedOn", int(time.time() - started) * 1000)
        beat(queue)
    assert watch() == [("Rule", "hung")]
    assert the_alert().path == "leases?queue=hung"


def test_expired_leases(rule, jobs, watch, linked_page):
    rule(when="expired_leases", above=0)
    claim(jobs("alive"))
    claim(queue := jobs("crashed"), lease_ms=1)
    wait_until(lambda: queue.status().expired_leases)
    assert watch() == [("Rule", "crashed")]
    assert "Recover" in linked_page()


def test_a_failure_spike_counts_retries_and_needs_enough_attempts(defaults, jobs, watch):
    minute = int(time.time()) // 60 * 60
    for name, completed, retried in (("retrying", 0, 200), ("quiet", 1, 2), ("fine", 90, 10)):
        jobs(name, delay=3600)
        counts = {"completed": completed, "failed": 0, "retried": retried}
        AttemptBucket.objects.create(queue=name, step=60, start=minute, stats="{}", **counts)
    assert watch.settle(61) == [("Failure spike", "retrying")]
    assert the_alert().summary.startswith("100% of 200 attempts failed")


def test_a_new_cause_is_masked_and_links_to_its_jobs(rule, jobs, watch, receiver, api):
    queue = jobs("mail", 4, data={"password": "hunter2-hunter2"})
    old = fail_next(queue, "Timeout after 30 ms")
    wait_until(
        lambda: datetime.now(UTC) > queue.get_job(old.id).finished_at + timedelta(seconds=0.002)
    )
    rule(when="new_cause")
    assert watch() == []

    fail_next(queue, "Timeout after 45 ms")
    new = [fail_next(queue, "Login refused for hunter2-hunter2").id for _ in range(2)]
    assert watch() == [("Rule", "mail")]
    (message,) = receiver.messages
    assert "Login refused" in message["message"] and "hunter2" not in message["message"]
    assert f"{CONSOLE}{the_alert().path}\n" in message["message"]
    assert {job["id"] for job in api.get(f"/{the_alert().path}")["results"]} == set(new)

    watch.causes = causes.read_so_far()  # As when another process takes over.
    watch(after=1801)
    assert watch(after=31) == []
    assert "may still fail" in receiver.messages[1]["message"]
    fail_next(
        jobs("mail", data={"password": "hunter2-hunter2"}), "Login refused for hunter2-hunter2"
    )
    assert watch() == []


def test_a_bullmq_worker_that_keeps_one_failure_has_new_causes_too(rule, node, watch, receiver):
    rule(when="new_cause")
    theirs = node.queue("mail")
    theirs.worker("fail")
    remember("mail")
    for number, error in enumerate(("The disk is full", "No such template"), 1):
        theirs.add("send", {"error": error}, {"removeOnFail": 1})
        wait_until(lambda number=number: len(watch()) == number, interval=0.05)
        assert error in receiver.messages[-1]["message"]


def test_a_missed_schedule_is_named(rule, connection, watch, raw, receiver, linked_page):
    rule(when="schedule_missed")
    queue = connection.queue("reports")
    remember("reports")
    key = ops.ref(queue).key
    for name in ("on-time", "nightly/eu", "resting", "held"):
        run = queue.upsert_job_scheduler(name, every=600)
        if name != "on-time":
            late = queue.get_job_scheduler(name).due - 35 * 60_000
            raw.rename(key(run.id), key(f"repeat:{name}:{late}"))
            raw.lset(key("wait"), 0, f"repeat:{name}:{late}")
            raw.zadd(key("repeat"), {name: late})
    queue.pause_job_scheduler("resting")
    queue.pause_job_name("held")
    assert watch() == [("Rule", "reports")]
    assert "“nightly/eu”" in receiver.messages[0]["message"]
    assert the_alert().path == "queues/reports/schedulers/nightly~2Feu"
    assert "Run now" in linked_page()


def test_a_paused_queue_pages_nobody(defaults, rule, jobs, watch, receiver):
    AlertRule.objects.update(deleted=False)
    rule(when="backlog", above=0)
    rule(when="oldest_age", above=0)
    queue = jobs("mail", 3, **AN_HOUR_AGO)
    fail_next(queue, "A new error")
    queue.pause()
    assert (watch.settle(600), receiver.messages) == ([], [])
    queue.resume()
    assert len(watch.settle(61)) == 4
    queue.pause()
    assert watch.settle() == []
    assert all("The queue is paused." in one["message"] for one in receiver.messages[4:])


@pytest.fixture
def own_redis(deck, prefix):
    with RedisServer() as server, closing(Connection(server.url, prefix=prefix)) as connection:
        connection.queue("mail").add("work")
        deck(REDIS_URL=server.url)
        yield server


def test_redis_nearly_full(rule, own_redis, watch, linked_page):
    rule(when="redis_memory", above="90%")
    assert watch() == []
    with own_redis.client() as client:
        client.config_set("maxmemory", client.info("memory")["used_memory"])
    assert watch() == [("Rule", "")]
    assert "Memory" in linked_page()


def test_while_redis_is_down(rule, own_redis, receiver, watch, api, web):
    rule("Backlog", when="backlog", above=0)
    rule("Down", when="redis_down")
    rule("Outbox", when="outbox_backlog", above=0)
    assert watch() == [("Backlog", "mail")]
    with own_redis.client() as client:
        client.save()

    own_redis.stop()
    OutboxEntry.objects.create(queue="orders", call="[]", jobs=3, error="Redis is away.")
    firing = [("Backlog", "mail"), ("Down", ""), ("Outbox", "orders")]
    assert watch.settle(600) == firing
    newest = api.get("/alerts?status=firing")["results"][0]
    for address in ("/alerts", f"/alerts/{newest['id']}", "/alert-rules"):
        assert "Outbox" in web.get(address).text
    assert "orders" in web.get(newest["console_url"]).text
    api.post(f"{newest['url']}/silence")

    own_redis.start()
    OutboxEntry.objects.all().delete()
    wait_until(lambda: watch.settle() == [("Backlog", "mail")])
    assert sorted(receiver.titles) == [
        *("Firing: Backlog in mail", "Firing: Down", "Firing: Outbox in orders"),
        *("Resolved: Down", "Resolved: Outbox in orders"),
    ]


def test_one_redis_that_is_down_does_not_blind_the_others(rule, deck, jobs, watch, tmp_path):
    deck(CONNECTIONS={"eu": {"REDIS_URL": f"unix://{tmp_path}/none.sock"}})
    rule("Backlog", when="backlog", above=0)
    rule("Down", when="redis_down")
    queue = jobs("mail")
    assert watch() == [("Backlog", "mail"), ("Down", "")]
    queue.drain()
    assert watch.settle() == [("Down", "")]


def test_a_blocked_group_is_named_and_a_held_one_is_no_alert(rule, jobs, watch):
    rule(when="group_blocked")
    queue = jobs("ledger", 2, group="acme")
    queue.set_group_limits(ordered=True)
    jobs("mail", 2, group="acme").pause_group("acme")
    assert watch() == []
    fail_next(queue)
    assert watch() == [("Rule", "ledger")]
    assert the_alert().summary == "1 ordered group is blocked by a job that has failed: “acme”."
    queue.retry_jobs()
    assert watch.settle() == []
