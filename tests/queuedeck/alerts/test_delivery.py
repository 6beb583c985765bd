"""One message when an alert fires and one when it resolves, whatever happens in between."""

import threading
from datetime import timedelta

import pytest
from apprise import Apprise
from django import db
from django.core import checks
from django.test.utils import CaptureQueriesContext
from django.views.debug import SafeExceptionReporterFilter
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from queuedeck.conf import get_config
from queuedeck.duties import Turn, alerts
from queuedeck.models.alerts import Alert, AlertMessage
from queuedeck.services.addresses import console_url
from queuedeck.services.alerts import channels, checking, conditions
from tests.queuedeck.alerts.conftest import CONSOLE, HOOK_SECRET

FIRING, RESOLVED = "Firing: Rule in mail", "Resolved: Rule in mail"


@pytest.fixture
def backlog(rule, receiver):
    return rule(when="backlog", above=0)


def test_it_fires_once_it_has_lasted_and_resolves_once_it_has_gone(rule, jobs, watch, receiver):
    rule(when="backlog", above=0, for_ms=60_000)
    queue = jobs("mail")
    watch.settle(50)
    queue.drain()
    watch()
    jobs("mail")
    assert watch.settle(50) == []
    assert watch(after=11) == watch(after=3600) == [("Rule", "mail")]
    queue.drain()
    assert watch.settle(20) != [] == watch(after=11) == watch(after=3600)

    assert receiver.titles == [FIRING, RESOLVED]
    assert [message["type"] for message in receiver.messages] == ["failure", "success"]
    assert receiver.messages[0]["message"].splitlines() == [
        "It has 1 ready job.",
        f"Open the jobs: {CONSOLE}jobs?queue=mail&state=ready",
        f"The alert: {CONSOLE}alerts/{Alert.objects.get().pk}",
    ]


@pytest.mark.parametrize(("gone_for", "most_alerts"), [(10, 1), (100, 2), (1200, 4)])
def test_a_flapping_value_does_not_page_all_night(
    backlog, jobs, watch, receiver, gone_for, most_alerts
):
    for _ in range(8):
        queue = jobs("mail")
        watch(after=5)
        queue.drain()
        watch.settle(gone_for)
    watch(after=1800)
    assert receiver.titles == [FIRING, RESOLVED] * most_alerts


def test_many_processes_send_one_message(transactional_db, backlog, jobs, watch, receiver):
    def together(after):
        watch.ahead += timedelta(seconds=after)
        start, errors = threading.Barrier(4), []

        def run():
            start.wait()
            try:
                watch()
            except Exception as error:
                errors.append(error)
            db.connections.close_all()

        threads = [threading.Thread(target=run) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert errors == []

    queue = jobs("mail")
    together(0)
    queue.drain()
    together(0)
    together(31)
    assert (receiver.titles, Alert.objects.count()) == ([FIRING, RESOLVED], 1)


def test_a_channel_that_is_down_gets_both_messages_later_and_in_order(
    backlog, jobs, watch, receiver, deck, web
):
    deck(ALERT_CHANNELS={"ops": receiver.url(HOOK_SECRET), "other": receiver.url("other")})
    receiver.down.add(HOOK_SECRET)
    queue = jobs("mail")
    watch.settle(1)
    assert receiver.refused == 1  # It waits before it tries again.
    queue.drain()
    watch.settle()
    assert [message["path"] for message in receiver.messages] == ["other", "other"]
    shown = web.get("/alerts").text
    assert "not reaching ops" in shown and "500" in shown and HOOK_SECRET not in shown

    receiver.down.clear()
    watch(after=300)
    watch.settle(600)
    assert receiver.titles[2:] == [FIRING, RESOLVED]
    assert "not reaching" not in web.get("/alerts").text


def test_a_sender_that_died_is_replaced(backlog, jobs, watch, receiver):
    jobs("mail")
    watch.check()
    AlertMessage.objects.update(claim="dead", due_at=watch.now() + timedelta(seconds=60))
    watch(after=30)
    assert receiver.titles == []
    watch(after=31)
    assert receiver.titles == [FIRING]


def test_a_rule_chooses_its_channels(rule, jobs, watch, receiver, deck):
    deck(ALERT_CHANNELS={name: receiver.url(name) for name in "ab"})
    for name, chosen in (("All", None), ("One", ["b"]), ("None", [])):
        rule(name, when="backlog", above=0, channels=chosen)
    jobs("mail")
    assert len(watch()) == 3
    told = sorted((message["title"].split()[1], message["path"]) for message in receiver.messages)
    assert told == [("All", "a"), ("All", "b"), ("One", "b")]


def test_a_silence_outlasts_its_alert(backlog, jobs, watch, receiver, api):
    queue = jobs("mail")
    watch()
    api.post(f"/alerts/{Alert.objects.get().pk}/silence", {"for_ms": 3_600_000})
    for _ in range(2):
        queue.drain()
        assert watch.settle(200) == []
        jobs("mail")
        assert watch() == [("Rule", "mail")]
    assert receiver.titles == [FIRING, RESOLVED]
    watch(after=3600)
    assert receiver.titles == [FIRING, RESOLVED, FIRING]


def test_a_silenced_rule_pages_when_the_silence_is_ended(backlog, jobs, watch, receiver, api):
    api.post(f"/alert-rules/{backlog.id}/silence")
    jobs("mail")
    assert (watch(), receiver.titles) == ([("Rule", "mail")], [])
    api.post(f"/alert-rules/{backlog.id}/silence", {"for_ms": 0})
    watch()
    assert receiver.titles == [FIRING]


@pytest.mark.parametrize(
    ("change", "why"),
    [(None, "deleted"), ({"enabled": False}, "turned off"), ({"exclude": ["mail"]}, "changed")],
)
def test_an_alert_does_not_outlive_its_rule(backlog, jobs, watch, receiver, api, change, why):
    jobs("mail")
    watch()
    api.patch(f"/alert-rules/{backlog.id}", {"name": "Rule", "for_ms": 1})
    assert watch() == [("Rule", "mail")]
    url = f"/alert-rules/{backlog.id}"
    api.patch(url, change) if change else api.delete(url)
    assert (watch(), receiver.titles) == ([], [FIRING, RESOLVED])
    assert f"Its rule was {why}." in receiver.messages[1]["message"]


def test_500_queues_cost_few_queries_and_one_message(defaults, jobs, watch, receiver, raw):
    for number in range(500):
        jobs(f"queue-{number}")
    assert len(watch.settle(61)) == 500
    assert receiver.titles == ["Firing: No workers (500 alerts)"]
    with CaptureQueriesContext(db.connection) as queries:
        watch.check(after=5)
    assert len(queries) < 15
    assert not [query for query in queries if not query["sql"].startswith("SELECT")]


def test_a_broken_condition_leaves_its_alerts_and_the_other_rules_alone(
    backlog, rule, jobs, watch, monkeypatch
):
    jobs("mail")
    watch()
    rule("Other", when="no_workers")
    broken = conditions.Condition(name="backlog", label="", read=lambda snapshot: 1 / 0)
    monkeypatch.setitem(conditions.CONDITIONS, "backlog", broken)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            watch(after=60)
    assert Alert.objects.filter(status="firing").count() == 2


@examples(max_examples=12)
@given(steps=st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 400)), max_size=8))
def test_messages_alternate_whatever_happens(backlog, jobs, watch, receiver, steps):
    receiver.messages.clear()
    Alert.objects.all().delete()
    for is_backed_up, is_down, seconds in [*steps, *[(False, False, 1800)] * 4]:
        queue = jobs("mail")
        if not is_backed_up:
            queue.drain()
        receiver.down = {HOOK_SECRET} if is_down else set()
        watch(after=seconds)
    assert receiver.titles == [FIRING, RESOLVED] * Alert.objects.count()


def test_a_queues_name_stays_text(backlog, jobs, watch, receiver):
    jobs("@everyone\r\n<!channel> & #1")
    watch()
    (message,) = receiver.messages
    assert message["title"].replace("\u200b", "|") == "Firing: Rule in @|everyone <|!channel> & #1"
    assert "queue=%40everyone%0D%0A%3C%21channel%3E+%26+%231&state" in message["message"]


def test_names_that_a_database_could_confuse_or_refuse(backlog, jobs, watch, api):
    names = sorted(["mail", "Mail", "mail ", "a\0b", "é" * 200])
    for name in names:
        jobs(name)
    assert [queue for _, queue in watch()] == names
    for name in names:
        assert [alert["queue"] for alert in api.everything("/alerts", queue=name)] == [name]


def test_old_alerts_are_deleted(backlog, jobs, watch):
    jobs("firing")
    queue = jobs("mail")
    watch()
    queue.drain()
    watch.settle()
    checking.prune(watch.now() + timedelta(days=31))
    assert list(Alert.objects.values_list("queue", flat=True)) == ["firing"]


def test_the_watchdog_hears_only_while_alerts_get_through(backlog, jobs, watch, receiver, deck):
    deck(ALERT_WATCHDOG_URL=receiver.url("ping", "http"))
    turn = Turn()
    alerts.run(turn)
    alerts.run(turn)
    assert receiver.pings == 1
    receiver.down.add(HOOK_SECRET)
    jobs("mail")
    for _ in range(7):
        watch(after=300)
    alerts.run(Turn())
    assert receiver.pings == 1


def test_pagerduty_is_told_which_incident_to_close(deck):
    deck(ALERT_CHANNELS={"pager": "pagerduty://integration@apikey?region=eu"})
    url = channels.url_for("pager", channels.Notification("", "", "success", "queuedeck-7"))
    service = Apprise.instantiate(url)  # Only read: nothing is sent.
    assert (service.action, service.dedup, service.region_name) == ("map", "queuedeck-7", "eu")


def test_channel_urls_stay_hidden(deck, settings, caplog):
    deck(ALERT_CHANNELS={"ops": "nothing://s3cret"}, ALERT_WATCHDOG_URL="http://localhost/s3cret")
    problems = [str(one) for one in checks.run_checks(tags=["queuedeck"])]
    assert any("E013" in one and "'ops'" in one for one in problems)
    assert any("W013" in one for one in problems)
    shown = SafeExceptionReporterFilter().get_safe_settings()["QUEUEDECK"]
    assert "s3cret" not in f"{problems} {shown} {get_config()} {caplog.text}"


def test_links_fall_back_on_the_projects_host(deck, settings):
    settings.ALLOWED_HOSTS = ["*", ".example.com", "10.0.0.1", "shop.example.com"]
    assert console_url() == "https://shop.example.com/"
