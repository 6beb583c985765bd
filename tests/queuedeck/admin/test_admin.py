import json
import re
from html import unescape
from types import ModuleType

import pytest
from django.contrib import admin
from django.db import connection as database
from django.urls import path

from queuedeck.admin import register
from queuedeck.admin.rows import Place
from queuedeck.models import AuditEntry, Token
from queuedeck.services.actions import perform
from tests.queuecore.ops.helpers import fail_next, fill, finish_all, nonzero_counts
from tests.support import wait_until

ROOT = "/admin/queuedeck/"
LISTS = ("queue", "job", "scheduler", "worker", "auditentry", "token")


@pytest.fixture
def boss(session_client, administrator):
    return session_client(administrator)


def act(client, model, action, *places, query="", **fields):
    keys = [Place(*place).key for place in places]
    data = {"action": action, "_selected_action": keys, **fields}
    return client.post(f"{ROOT}{model}/{query}", data)


def answer(client, page, **changes):
    """Sends a confirmation page's form, as a browser would."""
    context = page.context
    data = {field.name: field.value() for field in context["adminform"].form}
    data = {name: value for name, value in data.items() if value not in (None, False)}
    for name, value in context["hidden"]:
        data.setdefault(name, []).append(value)
    url = page.wsgi_request.get_full_path()
    return client.post(url, {**data, "confirm": "yes", **changes})


def rows(page):
    return [row.place for row in page.context["cl"].result_list]


def test_being_staff_grants_nothing(session_client, staff, client, queue):
    queue.add("n")
    signed_in = session_client(staff)
    assert "Queuedeck" not in signed_in.get("/admin/").text
    for page in (*LISTS, "job/jobs/1/change", "job/add", "queuescope"):
        assert signed_in.get(f"{ROOT}{page}/").status_code == 403
        assert client.get(f"{ROOT}{page}/").url.startswith("/admin/login/")
    assert act(signed_in, "job", "cancel_job", ("jobs", "1"), confirm="yes").status_code == 403


def test_only_allowed_actions_are_offered_or_run(
    deck, session_client, viewer, operator, boss, queue
):
    def menu(client):
        return re.findall(r'<option value="(\w+)_job"', client.get(f"{ROOT}job/").text)

    queue.add("n")
    assert menu(session_client(viewer)) == []
    assert menu(session_client(operator)) == ["retry", "cancel", "promote", "reschedule"]
    refused = [act(session_client(operator), "job", "delete_job", ("jobs", "1"), confirm="yes")]
    deck(READ_ONLY=True)
    assert menu(boss) == []
    refused += [act(boss, "job", "delete_job", ("jobs", "1"), confirm="yes")]
    refused += [boss.get(f"{ROOT}job/add/"), boss.get(f"{ROOT}token/add/")]
    assert [page.status_code for page in refused] == [403] * 4
    assert queue.get_job("1")


def test_a_limited_user_finds_no_trace_of_other_queues(session_client, make_user, caller, queue):
    queue.add("n")
    perform(caller, "save_scheduler", "payroll", "s", {"every_ms": 60_000})
    limited = session_client(make_user("admin", queues=["jobs"]))
    for model in LISTS:
        page = limited.get(f"{ROOT}{model}/")
        assert page.status_code == 200
        assert "payroll" not in page.text
    entry = AuditEntry.objects.get()
    for page in ("queue/payroll", "scheduler/payroll/s", f"auditentry/{entry.pk}"):
        assert limited.get(f"{ROOT}{page}/change/").status_code == 404
    assert act(limited, "queue", "pause_queue", ("payroll", ""), confirm="yes").status_code == 404


@pytest.mark.parametrize("name", ["eu/mail", "a#b", "ü 50%", "..", "_2F<b>", "add"])
def test_every_name_can_be_opened_and_acted_on(boss, connection, name):
    queue = connection.queue(name)
    queue.add("<i>n", {"html": "<script>"}, job_id="order/7")
    queue.add("other", job_id="order")
    for model in ("queue", "job"):
        listed = boss.get(f"{ROOT}{model}/").text
        link = re.search(r'<th class="field-\w+"><a href="([^"]+)"', listed)[1]
        page = boss.get(unescape(link))
        assert page.status_code == 200
        assert not re.search("<b>|<i>|<script>", listed + page.text)
    answer(boss, act(boss, "job", "cancel_job", (name, "order/7")))
    assert [queue.get_job_state(i) for i in ("order/7", "order")] == ["cancelled", "waiting"]


def test_jobs_are_filtered_searched_and_paged(boss, connection, queue):
    fill(queue, 60)
    fail_next(queue, "SMTP 451")
    fill(connection.queue("other"), 2)
    first = boss.get(f"{ROOT}job/", {"queue": "jobs", "state": "waiting"})
    assert "50 of 59" in first.text
    second = boss.get(f"{ROOT}job/{first.context['cl'].next_url}")
    assert [place.target for place in rows(first) + rows(second)] == [str(n) for n in range(2, 61)]
    assert "cursor=" not in second.text
    assert rows(boss.get(f"{ROOT}job/", {"q": "error:smtp"})) == [("jobs", "1")]
    for bad in ({"q": "attempts:>x"}, {"cursor": "x"}, {"state": "x"}):
        assert 'class="error"' in boss.get(f"{ROOT}job/", bad).text
    assert boss.get(f"{ROOT}job/", {"o": "1.x", "p": "9", "unknown": "1"}).status_code == 200


def test_cleaning_asks_again_when_the_values_change(boss, queue):
    fill(queue, 3)
    finish_all(queue, failing=True)
    fill(queue, 2)
    asked = answer(boss, act(boss, "queue", "clean_queue", ("jobs", "")), state="failed")
    assert "Delete 3 failed jobs from jobs?" in asked.text
    asked = answer(boss, asked, state="waiting")
    assert "Delete 2 waiting jobs from jobs?" in asked.text
    assert nonzero_counts(queue) == {"failed": 3, "waiting": 2}
    assert answer(boss, asked).status_code == 302
    assert nonzero_counts(queue) == {"failed": 3}


@pytest.mark.django_db(transaction=True)
def test_selecting_all_runs_a_bulk_operation_on_the_filter(boss, queue):
    fill(queue, 70)
    finish_all(queue, failing=True)
    fill(queue, 5)
    query = "?queue=jobs&state=failed"
    asked = act(boss, "job", "delete_job", ("jobs", "1"), query=query, select_across="1")
    assert "Delete 70 failed jobs" in asked.text
    assert answer(boss, asked).url.endswith(query)
    wait_until(lambda: AuditEntry.objects.get().outcome == "done")
    assert nonzero_counts(queue) == {"waiting": 5}


def test_one_refused_row_does_not_stop_the_others(boss, queue):
    fill(queue, 2)
    fail_next(queue)
    places = [("jobs", "2"), ("jobs", "gone"), ("jobs", "1")]
    done = answer(boss, act(boss, "job", "retry_job", *places))
    page = boss.get(done.url).text
    assert "Job 1 is back in the queue." in page
    assert "There is no job" in page


def test_editing_keeps_masked_values_and_explains_bad_json(boss, queue):
    queue.add("n", {"id": 9007199254740993, "password": "hunter2", "user": "ann"})
    form = act(boss, "job", "edit_job", ("jobs", "1"))
    assert "hunter2" not in form.text + boss.get(f"{ROOT}job/jobs/1/change/").text
    refused = answer(boss, form, data="{oops")
    assert (refused.status_code, "Not valid JSON" in refused.text) == (400, True)
    answer(boss, form, data=form.context["adminform"].form["data"].value().replace("ann", "bob"))
    assert queue.get_job("1").data == {"id": 9007199254740993, "password": "hunter2", "user": "bob"}
    assert "hunter2" in answer(boss, act(boss, "job", "reveal_job", ("jobs", "1"))).text


def test_jobs_schedulers_and_tokens_can_be_added(boss, queue):
    made = answer(boss, boss.get(f"{ROOT}job/add/"), queue_name="jobs", name="n")
    assert made.url == f"{ROOT}job/jobs/1/change/"

    form, place = boss.get(f"{ROOT}scheduler/add/"), {"queue_name": "jobs", "scheduler_id": "s"}
    assert answer(boss, form, **place, pattern="61 * * * *").status_code == 400
    made = answer(boss, form, **place, pattern="0 9 * * *", data='{"token":"t"}')
    assert "Next runs" in boss.get(made.url).text
    answer(boss, act(boss, "scheduler", "save_scheduler", ("jobs", "s")), tz="Asia/Tokyo")
    stored = queue.get_job_scheduler("s")
    assert (stored.tz, json.loads(stored.data_text)) == ("Asia/Tokyo", {"token": "t"})

    secret = re.search(r"qd_[\w-]{43}", answer(boss, boss.get(f"{ROOT}token/add/")).text)[0]
    token = Token.objects.get(digest=Token.hash(secret))
    assert secret not in boss.get(f"{ROOT}token/{token.pk}/change/").text
    answer(boss, act(boss, "token", "revoke_token", (None, str(token.pk))))
    assert Token.objects.get().status == "revoked"


def test_every_action_has_a_form(boss, queue):
    queue.add("n")
    queue.upsert_job_scheduler("s", every=60)
    queue.set_global_rate_limit(5, 1)
    queue.set_bands([("vip", 10)])
    places = {"queue": ("jobs", ""), "job": ("jobs", "1"), "scheduler": ("jobs", "s")}
    for model, model_admin in admin.site._registry.items():
        if place := places.get(model._meta.model_name):
            for name in (*model_admin.list_actions, *model_admin.page_actions):
                assert act(boss, model._meta.model_name, name, place).context["adminform"]
    assert not AuditEntry.objects.exists()


def test_redis_being_down_is_explained(deck, boss, tmp_path):
    deck(REDIS_URL=f"unix://{tmp_path}/none.sock")
    for model in LISTS[:4]:
        page = boss.get(f"{ROOT}{model}/")
        assert (page.status_code, "Redis is not available" in page.text) == (503, True)
    assert boss.get(f"{ROOT}auditentry/").status_code == boss.get("/admin/").status_code == 200


def test_a_custom_site_links_to_itself(settings, boss, queue):
    site, urls = admin.AdminSite(name="backoffice"), ModuleType("urls")
    register(site)
    urls.urlpatterns = [path("admin/", admin.site.urls), path("ops/", site.urls)]
    settings.ROOT_URLCONF = urls
    queue.add("n")
    for page in ("job", "job/jobs/1/change", "queue", "queue/jobs/change", "job/add"):
        text = boss.get(f"/ops/queuedeck/{page}/").text
        assert '"/ops/queuedeck/job/' in text
        assert '"/admin/' not in text


@pytest.mark.django_db(transaction=True)
def test_atomic_requests_cannot_roll_back_an_audit_entry(boss, queue, monkeypatch):
    queue.add("n")
    monkeypatch.setitem(database.settings_dict, "ATOMIC_REQUESTS", True)
    monkeypatch.setattr("queuedeck.services.actions.queues.get_queue_view", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        act(boss, "queue", "pause_queue", ("jobs", ""), confirm="yes")
    assert queue.is_paused()
    assert AuditEntry.objects.get().outcome == "failed"


def test_a_host_without_time_zones(settings, boss, queue):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Tokyo"
    queue.add("n")
    answer(boss, act(boss, "job", "reschedule_job", ("jobs", "1")), run_at="2099-01-01T09:00")
    answer(boss, boss.get(f"{ROOT}token/add/"), expires_at="2099-01-01T09:00")
    for page in ("job/jobs/1/change", "token"):
        assert "2099-01-01 09:00:00 JST" in boss.get(f"{ROOT}{page}/").text


def test_changes_to_queue_scopes_are_recorded(admin_client, viewer):
    url = f"{ROOT}queuescope/"
    admin_client.post(f"{url}add/", {"user": viewer.pk, "pattern": "mail-*"})
    scope = viewer.queue_scopes.get()
    admin_client.post(f"{url}{scope.pk}/change/", {"user": viewer.pk, "pattern": "*"})
    admin_client.post(f"{url}{scope.pk}/delete/", {"post": "yes"})
    other = viewer.queue_scopes.create(pattern="a")
    admin_client.post(url, {"action": "delete_selected", "_selected_action": other.pk, "post": 1})

    assert not viewer.queue_scopes.exists()
    entries = AuditEntry.objects.filter(
        actor="admin", interface="admin", outcome="done", part_of=None
    )
    lifted = ("lift_scopes", "The user viewer has no scope left, and so sees every queue.")
    assert list(entries.order_by("pk").values_list("action", "detail")) == [
        ("add_scope", "Added the scope viewer: mail-*"),
        ("edit_scope", "Changed the scope viewer: mail-* to viewer: *"),
        ("delete_scope", "Deleted the scope viewer: *"),
        lifted,
        ("delete_scope", "Deleted the scope viewer: a"),
        lifted,
    ]


def test_the_audit_filters_offer_only_recent_and_visible_values(
    caller, make_user, session_client, monkeypatch
):
    monkeypatch.setattr("queuedeck.admin.records.RECENT_ENTRIES", 1)
    for name in ("mail-old", "mail-new", "hidden"):
        perform(caller, "add_job", name, arguments={"name": "job"})
    client = session_client(make_user("viewer", queues=["mail-*"]))
    page = client.get(f"{ROOT}auditentry/")
    assert re.findall(r'href="\?queue=([\w-]+)', page.text) == ["mail-new"]
    assert client.get(f"{ROOT}auditentry/?queue=mail-old").context["cl"].result_count == 1
