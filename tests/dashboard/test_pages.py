"""What the server sends, to whom."""

import re
from datetime import timedelta

import pytest
from django.test import Client
from django.urls import set_script_prefix

from queuecore import ops
from queuedeck.models import AuditEntry
from queuedeck.models.outbox import OutboxEntry
from queuedeck.templatetags.queuedeck_links import action_url, link
from tests.dashboard.helpers import HTMX, said, submit
from tests.forms import FORMS
from tests.queuecore.ops.helpers import claim, fail_next, fill, finish_all
from tests.support import wait_until
from tests.support.progress import update_progress
from tests.support.redis_server import RedisServer


def offered(response):
    return set(re.findall(r"/actions/(\w+)/", response.content.decode()))


def test_every_page_is_strict_shows_text_as_text_and_hides_secrets(web, every_page):
    for address in every_page:
        response = web.get(address)
        html = response.content.decode()
        assert response.status_code == 200, address
        assert response["Content-Security-Policy"].startswith("default-src 'self';")
        assert "<img src=x" not in html, address
        assert "hunter2" not in html, address
        assert not re.search(r"<style|<[^>]* style=|<script(?![^>]* src=)", html), address
        assert not re.search(r">\s*None\s+jobs|=\"None\"|=None", html), address


def test_pages_offer_only_what_the_server_would_allow(
    every_page, deck, session_client, client, staff, viewer, operator, administrator
):
    def everything_offered_to(user):
        web = session_client(user)
        return set().union(*(offered(web.get(address)) for address in every_page))

    for address in every_page:
        assert client.get(address).url.startswith("/admin/login/?next=")
        assert session_client(staff).get(address).status_code == 403
    assert everything_offered_to(viewer) == {"create_token"}
    for_operator = everything_offered_to(operator)
    assert {"retry_job", "cancel_job", "resume_queue", "clean_queue"} <= for_operator
    assert not for_operator & {"delete_job", "bulk_delete", "drain_queue", "edit_job", "reveal_job"}
    assert for_operator < everything_offered_to(administrator) <= FORMS.keys()
    deck(READ_ONLY=True)
    assert everything_offered_to(administrator) <= {
        "reveal_job",
        "reveal_scheduler",
        "export_revealed",
    }
    assert "Read-only" in said(session_client(administrator).get("/"))


def test_a_limited_user_meets_other_queues_nowhere(every_page, session_client, make_user):
    web = session_client(make_user("admin", queues=["<*"]))
    for address in [*every_page, "/jump?q=ma", action_url("add_job")]:
        response = web.get(address)
        if "mail" in address:
            assert response.status_code == 404, address
        else:
            assert "mail" not in response.content.decode(), address


def test_a_forbidden_change_is_refused_and_recorded(session_client, viewer, queue):
    job = queue.add("job")
    response = submit(session_client(viewer), "cancel_job", "jobs", job.id)
    assert (response.status_code, queue.get_job_state(job.id)) == (403, "waiting")
    assert AuditEntry.objects.get().outcome == "denied"


def test_a_change_needs_the_csrf_token_even_without_the_middleware(administrator, settings, queue):
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if "csrf" not in name]
    queue.add("job")
    web = Client(enforce_csrf_checks=True)
    web.force_login(administrator)
    assert submit(web, "pause_queue", "jobs").status_code == 403
    assert web.get(action_url("pause_queue", "jobs")).status_code == 200
    assert not queue.is_paused()


def test_links_keep_the_script_prefix(web, every_page, settings):
    settings.STATIC_URL = "/ops/static/"
    set_script_prefix("/ops/")
    try:
        pages = [web.get(address, SCRIPT_NAME="/ops").content.decode() for address in every_page]
    finally:
        set_script_prefix("/")
    targets = re.findall(r'(?:href|src|action|hx-get|hx-post)="(/[^"]*)"', "".join(pages))
    assert len(targets) > 500
    assert [target for target in targets if not target.startswith("/ops/")] == []


def test_a_host_with_its_own_locale_and_static_origin(web, queue, settings):
    settings.STATIC_URL = "https://static.example.com/assets/"
    settings.USE_THOUSAND_SEPARATOR, settings.LANGUAGE_CODE, settings.USE_TZ = True, "de", False
    job = queue.add("job")
    claim(queue)
    ops.run(queue, update_progress, job.id, 12.5)
    response = web.get("/jobs")
    assert "default-src 'self' https://static.example.com;" in response["Content-Security-Policy"]
    assert re.search(rb'data-now="\d+"', response.content)
    assert b'value="12.5"' in response.content
    assert submit(web, "cancel_job", "jobs", job.id).status_code == 204
    assert "Cancelled" in said(web.get(link("job", "jobs", job.id)))


def test_500_queues_are_paged_filtered_and_put_trouble_first(web, connection):
    for number in range(500):
        connection.queue(f"q-{number:03}").add("job", delay=3600)
    connection.queue("q-499").pause()
    wait_until(lambda: "1–40 of 500" in said(web.get("/")))

    def listed(address):
        return re.findall(r'<tr id="q-(q-\d+)"', web.get(address).content.decode())

    assert listed("/")[:2] == ["q-499", "q-000"]
    assert listed("/?sort=name&cursor=480") == [f"q-{n}" for n in range(480, 500)]
    assert listed("/?name=Q-12") == [f"q-{n}" for n in range(120, 130)]
    assert "q-321" in said(web.get("/jobs?name=321"))
    assert "q-321 Queue" in said(web.get("/jump?q=321")).replace("321Q", "321 Q")


def test_paging_reaches_every_job_once(web, queue):
    fill(queue, 120)
    address, seen = "/jobs", []
    while address:
        html = web.get(address).content.decode()
        seen += re.findall(r'<tr id="j-jobs/(\d+)"', html)
        following = re.search(r'href="([^"]+)" data-key="n"', html)
        address = following and following[1].replace("&amp;", "&")
    assert seen == [str(n) for n in range(1, 121)]


def test_large_jobs_make_a_small_list_and_open_whole_on_request(web, queue):
    for _ in range(20):
        job = queue.add("big", {"text": "x" * 3_000_000})
    response = web.get("/jobs")
    assert len(response.content) < 50_000
    assert "2.9 MiB of data" in said(response)
    address = link("job", "jobs", job.id)
    assert len(web.get(address).content) < 50_000
    assert b"x" * 3_000_000 in web.get(f"{address}?whole=1").content
    queue.obliterate()


def test_what_others_corrupted_costs_only_its_own_row(web, queue, raw):
    jobs = fill(queue, 4)
    raw.delete(ops.ref(queue).key(jobs[0].id))
    raw.hset(
        ops.ref(queue).key(jobs[1].id), mapping={"data": "{oops", "opts": "[", "timestamp": "1e30"}
    )
    raw.hset(
        ops.ref(queue).key(jobs[2].id), mapping={"data": '"\\ud83d"', "name": b"\xff", "delay": "x"}
    )
    assert web.get("/jobs").content.count(b"data-row") == 4
    assert "Not valid JSON" in said(web.get(link("job", "jobs", jobs[1].id)))
    assert "\\ud83d" in said(web.get(link("job", "jobs", jobs[2].id)))
    assert "{oops" in said(web.get(action_url("edit_job", "jobs", jobs[1].id)))


def test_a_job_page_has_each_attempt_its_result_progress_and_older_logs(web, queue):
    job = queue.add("job", attempts=3)
    fail_next(queue, "first", retry_in_ms=0)
    fail_next(queue, "second", retry_in_ms=0)
    ops.run(queue, update_progress, job.id, {"step": "upload"})
    queue.add_job_log(job.id, [f"line-{n}." for n in range(1, 251)])
    finish_all(queue)
    text = said(web.get(link("job", "jobs", job.id)))
    for part in ("trace of first", "trace of second", "upload", "Result", "attempt 3", "line-250."):
        assert part in text
    assert "line-50." not in text
    assert "line-1." in said(web.get(link("job", "jobs", job.id, line=1)))


def test_a_queue_says_why_it_is_not_moving_and_its_settings_can_be_changed(web, queue):
    fill(queue, 3)
    claim(queue)
    for name, fields in {
        "set_concurrency": {"concurrency": 1},
        "set_rate_limit": {"max": 10, "duration_ms": "1m"},
        "hold_queue": {"duration_ms": "1h"},
        "set_bands": {"bands": "very vip 10\r\n\r\nrest 90\r\n"},
    }.items():
        assert submit(web, name, "jobs", **fields).status_code == 204
    text = said(web.get("/queues/jobs"))
    for part in ("concurrency cap of 1", "rate limited for", "no worker", "10 per 1m", "11–100"):
        assert part in text
    assert b'value="1m"' in web.get(action_url("set_rate_limit", "jobs")).content


def test_a_count_that_was_shown_for_other_values_confirms_nothing(web, queue):
    fill(queue, 2)
    finish_all(queue)

    def asked(response):
        return re.search(r'name="asked" value="([\w:]+)"', response.content.decode())[1]

    for_failed = asked(web.get(action_url("set_retention", "jobs", state="failed"), headers=HTMX))
    fields = {"state": "completed", "age_ms": "7d", "count": 1}
    again = submit(web, "set_retention", "jobs", asked=for_failed, **fields)
    assert "deletes 1 of the completed jobs" in said(again)
    assert queue.status().retention == {}
    assert submit(web, "set_retention", "jobs", asked=asked(again), **fields).status_code == 204
    assert queue.status().retention["completed"].age == timedelta(days=7)


def test_a_scheduler_that_lost_its_run_is_flagged_and_repaired(web, queue, raw):
    pending = queue.upsert_job_scheduler("nightly", "0 3 * * *")
    raw.zrem(ops.ref(queue).key("delayed"), pending.id)
    raw.delete(ops.ref(queue).key(pending.id))
    response = web.get("/schedulers")
    assert "Next run lost" in said(response)
    assert "repair_scheduler" in offered(response)
    submit(web, "repair_scheduler", "jobs", "nightly")
    assert "On time" in said(web.get("/schedulers"))


def test_an_export_with_secrets_is_an_audited_download(web, queue):
    queue.add("job", {"password": "hunter2"})
    assert b"hunter2" not in web.get("/jobs/export?format=csv").getvalue()
    response = web.post(action_url("export_revealed", "jobs"), {"format": "csv"})
    assert b"hunter2" in response.getvalue()
    assert AuditEntry.objects.get().action == "export_revealed"


@pytest.mark.parametrize(
    ("address", "advice"),
    [
        ("/", "check the Redis address and the key prefix"),
        ("/jobs", "Jobs appear here as they arrive"),
        ("/failures", "No failed jobs"),
        ("/leases", "why their queue is not moving"),
        ("/schedulers", "A scheduler adds a job"),
        ("/workers", "queuedeck worker"),
        ("/charts", "manage.py queuedeck_duties"),
    ],
)
def test_an_empty_page_says_what_to_do(web, address, advice):
    wait_until(lambda: advice in said(web.get(address)), timeout=10)


def test_an_evicting_redis_gets_a_banner_and_a_dead_one_a_503(web, deck):
    with RedisServer(requirepass="s3cret", config=["maxmemory-policy volatile-lru"]) as redis:
        deck(REDIS_URL=redis.url.replace("//", "//:s3cret@"))
        submit(web, "add_job", "a", name="job")
        assert "Set maxmemory-policy to noeviction" in said(web.get("/jobs"))
    wait_until(lambda: web.get("/").status_code == 503)  # Counts are shared for a moment.
    for address in ("/", "/jobs", "/failures", "/leases", "/workers", "/queues/a/jobs/1"):
        response = web.get(address)
        assert response.status_code == 503, address
        assert "Check that it is running" in said(response)
        assert b"s3cret" not in response.content
    assert submit(web, "pause_queue", "a").status_code == 503
    assert web.get("/audit").status_code == 200


def test_a_backlog_in_the_outbox_is_shown(web):
    OutboxEntry.objects.create(queue="mail", jobs=3, call="[]", error="Redis cannot be reached.")
    assert "Outbox: 3 committed jobs not yet in Redis." in said(web.get("/"))
