"""Rules and alerts over REST, on the command line and in the console."""

import time

import pytest
from playwright.sync_api import expect

from queuecore.ops.inspect.server import server_info
from queuedeck.models import AuditEntry
from queuedeck.models.alerts import Alert, AlertRule
from queuedeck.models.job_types import AttemptBucket
from queuedeck.models.samples import Sample
from queuedeck.services.queries import health
from tests.dashboard.conftest import MARKUP
from tests.dashboard.helpers import button, confirm, row, said, submit
from tests.queuecore.ops.helpers import fail_next
from tests.queuedeck.alerts.conftest import CONSOLE, HOOK_SECRET
from tests.queuedeck.terminal.conftest import cli  # noqa: F401
from tests.support import wait_until
from tests.support.redis_server import RedisServer

RULE = {"name": "Mail", "queue": "mail*", "when": "backlog", "above": 5, "for_ms": 0}


def test_an_operator_manages_rules_and_each_step_is_audited(rule, api_for, operator, receiver):
    api = api_for(operator)
    made = api.post("/alert-rules", RULE | {"channels": ["ops"]}, 201)
    assert made.items() >= (RULE | {"channels": ["ops"], "enabled": True}).items()
    edited = api.patch(made["url"], {"when": "failure_rate", "above": "20%"})
    assert (edited["above"], edited["queue"], edited["enabled"]) == (0.2, "mail*", True)
    assert api.post(f"{made['url']}/test") == {"sent": ["ops"], "failed": {}}
    assert receiver.titles == ["Test: Mail"]
    receiver.down.add(HOOK_SECRET)
    assert "500" in api.post(f"{made['url']}/test")["failed"]["ops"]
    api.delete(made["url"])
    api.get(made["url"], 404)
    done = AuditEntry.objects.filter(actor="ops", outcome="done").order_by("pk")
    assert [entry.action.split("_")[0] for entry in done] == [
        *("create", "edit", "test", "test", "delete")
    ]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"above": None}, "above must be a number"),
        ({"above": -1}, "above"),
        ({"above": True}, "above"),
        ({"above": "nan", "when": "failure_rate"}, "25%"),
        ({"above": 20, "when": "failure_rate"}, "25%"),
        ({"when": "no_workers"}, "has no value"),
        ({"when": "redis_memory", "above": 0.5}, "queue must be *"),
        ({"when": "full_moon"}, "when must be one of"),
        ({"channels": ["json://127.0.0.1/"]}, "There is no channel"),
        ({"channels": "ops"}, "channels"),
        ({"exclude": [""]}, "exclude"),
        ({"name": " "}, "name is required"),
        ({"for_ms": -1}, "for_ms"),
    ],
)
def test_a_bad_rule_is_refused(rule, api, change, named):
    assert named in api.post("/alert-rules", RULE | change, 400)["detail"]
    assert api.everything("/alert-rules") == []


def test_a_share_may_be_spelled_in_any_way(rule, api):
    body = '{"name": "x", "when": "failure_rate", "above": 0.50}'
    assert api.post("/alert-rules", body, 201)["above"] == 0.5


def test_a_new_condition_needs_its_own_threshold(rule, api):
    made = api.post("/alert-rules", RULE, 201)
    api.patch(made["url"], {"when": "oldest_age"}, 400)
    assert api.patch(made["url"], {"when": "no_workers"})["above"] is None


def test_a_rule_that_is_sent_twice_is_made_once(rule, api):
    api.post("/alert-rules", RULE, 201)
    assert "exists already" in api.post("/alert-rules", RULE, 409)["detail"]
    api.post("/alert-rules", RULE | {"above": 500}, 201)


def test_the_jobs_of_a_queue_with_no_worker_lead_to_its_workers(jobs, session_client, viewer):
    jobs("mail")
    notice = session_client(viewer).get("/jobs?queue=mail").text.partition("blocker-no_workers")[2]
    assert 'href="/workers?queue=mail"' in notice.partition("</div>")[0]


def test_the_alerts_page_waits_only_once_for_a_redis_that_is_away(deck, web, monkeypatch):
    asked = []
    monkeypatch.setattr(health, "server_info", lambda at: asked.append(at) or server_info(at))
    with RedisServer() as server:
        deck(REDIS_URL=server.url, REDIS_TIMEOUT=0.1)
        server.kill()
        for _ in range(3):
            assert "is not available" in web.get("/alerts").text
        assert len(asked) == 1
        server.start()
        wait_until(lambda: "is not available" not in web.get("/alerts").text)


def test_scopes_hold(rule, jobs, watch, api_for, make_user, session_client):
    everywhere = rule("Everywhere", when="backlog", above=0, exclude=["payroll-test"])
    hidden = rule("Pay", when="no_workers", queue="payroll")
    jobs("mail")
    jobs("payroll")
    watch()
    api = api_for(user := make_user("operator", ["mail*"]))
    (alert,) = api.everything("/alerts")
    assert (alert["rule"], alert["queue"], alert["status"]) == ("Everywhere", "mail", "firing")
    other = Alert.objects.filter(queue="payroll").first()
    api.get(f"/alerts/{other.pk}", 404)
    api.post(f"/alerts/{other.pk}/silence", status=404)
    api.patch(f"/alert-rules/{hidden.id}", {"queue": "mail"}, 404)
    for step in ("silence", "test"):
        api.post(f"/alert-rules/{everywhere.id}/{step}", status=403)
    api.patch(f"/alert-rules/{everywhere.id}", {"queue": "mail"}, 403)
    for pattern in ("*", "m*", "*mail"):
        api.post("/alert-rules", RULE | {"queue": pattern}, 403)
        api.post("/alert-rules/preview", RULE | {"queue": pattern}, 403)
    api.patch(api.post("/alert-rules", RULE, 201)["url"], {"queue": "*"}, 403)

    assert api.post("/alert-rules", RULE | {"exclude": ["*-test"]}, 201)["exclude"] == ["*-test"]

    assert api.post(f"{alert['url']}/silence")["silenced_by"] == user.username
    colleague = api_for(make_user("viewer", ["mail"]))
    assert [entry["action"] for entry in colleague.everything("/audit")] == ["silence_alert"]
    for address in ("/", "/alerts", "/alert-rules", f"/alerts/{alert['id']}"):
        text = session_client(user).get(address).text
        assert "Everywhere" in text and "payroll" not in text


def test_a_hook_that_hides_jobs_hides_their_errors(rule, jobs, watch, api, deck):
    rule(when="new_cause")
    fail_next(jobs("mail"), "Payout refused")
    watch()
    assert "Payout" in api.everything("/alerts")[0]["detail"]
    deck(AUTHORIZE=lambda user, action, queue, job: job is None)
    assert "Payout" not in str(api.everything("/alerts"))


def record_backlog(queue, minutes_ago, backlog):
    now = int(time.time()) // 60 * 60
    Sample.objects.bulk_create(
        Sample(queue=queue, step=60, start=now - 60 * ago, backlog=backlog) for ago in minutes_ago
    )


def test_a_preview_replays_the_charts_and_saves_nothing(rule, jobs, api):
    jobs("mail", 6)
    jobs("mail-eu")
    record_backlog("mail-eu", [*range(20, 30), 10, 9], 50)
    record_backlog("mail-eu", range(11, 20), 5)

    def preview(**change):
        return api.post("/alert-rules/preview", RULE | change)

    assert (preview()["times_fired"], preview(above=4)["times_fired"]) == (2, 1)
    found = preview(for_ms=300_000)
    assert [(one["queue"], one["lasted_ms"]) for one in found["latest"]] == [("mail-eu", 600_000)]
    assert found["holds_for"] == [{"queue": "mail", "summary": "It has 6 ready jobs."}]

    start = int(time.time()) // 900 * 900 - 3 * 3600
    counts = {"completed": 10, "failed": 5, "retried": 5}
    AttemptBucket.objects.create(queue="mail", step=900, start=start, stats="{}", **counts)
    assert [preview(when="failure_rate", above=x)["times_fired"] for x in (0.4, 0.6)] == [1, 0]
    assert (api.everything("/alert-rules"), Alert.objects.count()) == ([], 0)


def test_a_preview_of_what_the_charts_lack_goes_by_earlier_alerts(rule, jobs, watch, api):
    rule(when="no_workers")
    jobs("mail")
    watch()
    found = api.post("/alert-rules/preview", {"name": "x", "when": "no_workers"})
    assert (found["replayed_from"], found["times_fired"], found["holding"]) == ("alerts", 1, 1)


def test_the_command_line(rule, jobs, watch, cli):  # noqa: F811
    cli("create-alert-rule --name Slow --when backlog --above 0 --queue mail --exclude a b")
    jobs("mail")
    watch()
    (shown,) = cli("alerts --status firing").rows
    assert shown[1:4] == ["firing", "Slow", "mail"]
    assert "for 2 hours" in cli(f"silence-alert {shown[0]} --for 2h").out


def test_saving_a_form_unchanged_changes_nothing(defaults, web, receiver):
    rule = AlertRule.objects.get(when="redis_memory")
    before = list(AlertRule.objects.order_by("pk").values())
    fields = {"name": rule.name, "when": rule.when, "above": "90%", "for_ms": "1m", "queue": "*"}
    saved = submit(web, "edit_alert_rule", "", rule.pk, **fields, channels="ops", enabled="on")
    assert said(saved).startswith("Saved the rule")
    assert list(AlertRule.objects.order_by("pk").values()) == before


def test_a_rule_is_made_previewed_and_tested_in_a_browser(console, rule, jobs, receiver):
    jobs("mail", 3)
    record_backlog("mail", range(5, 15), 50)
    console.goto("/alert-rules")
    button(console, "New rule").click()
    console.get_by_label("Name").fill(MARKUP)
    console.get_by_label("When").select_option("no_workers")
    expect(console.get_by_label("Above")).to_be_hidden()
    console.get_by_label("When").select_option("backlog")
    console.get_by_label("Above").fill("2")
    expect(console.locator("#question")).to_contain_text("It holds now for mail.")
    confirm(console, "it would have fired 1 time in the last day", "Created the rule")
    button(row(console, MARKUP), "Test").click()
    confirm(console, "goes to ops", "Sent a test to ops.")
    assert receiver.titles == [f"Test: {MARKUP}"]


def test_from_the_message_to_the_fix_in_three_clicks(console, rule, jobs, watch, receiver):
    rule(when="new_cause")
    queue = jobs("mail", 2)
    fail_next(queue, "The mail server is away")
    watch()
    console.goto("/")
    expect(console.locator("#firing")).to_contain_text("The mail server is away")

    console.goto("/" + receiver.messages[0]["message"].rpartition(CONSOLE)[2])
    console.click("#cause")
    expect(console.locator("main tbody")).to_contain_text("The mail server is away")
    button(console, "Retry these").click()
    confirm(console, "Retry 1 failed job", "Retried 1 job")
    assert queue.get_job_state("1") == "waiting"
