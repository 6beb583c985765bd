"""What the scripts do: live refresh, countdowns, shortcuts and preferences."""

import re

from django.contrib.sessions.models import Session
from django.urls import include, path
from playwright.sync_api import expect

from queuecore import ops
from queuecore.ops.inspect.listing import list_ids
from tests.dashboard.helpers import button, confirm, expect_toast, refresh, row
from tests.queuecore.ops.helpers import claim, fail_next, fill, finish_all
from tests.support import wait_until
from tests.support.redis_server import RedisServer

urlpatterns = [path("ops/jobs/", include("queuedeck.urls"))]


def test_a_refresh_keeps_ticks_typing_focus_scroll_and_open_menus(console, queue):
    fill(queue, 45)
    finish_all(queue)
    console.goto("/jobs?state=completed")
    ticked = console.locator("[name=ids]").last
    value = ticked.input_value()
    ticked.check()
    console.click("#bulk-menu summary")
    console.locator("#q").press_sequentially("half typ")
    console.evaluate("scrollTo(0, 300)")

    fill(queue, 30)  # These would push the ticked row off the page.
    finish_all(queue)
    refresh(console)

    expect(console.locator(".side")).to_contain_text("Completed75")
    assert console.locator("[name=ids]:checked").input_value() == value
    expect(console.locator("#picked-count")).to_have_text("1")
    expect(console.locator("#q")).to_be_focused()
    expect(console.locator("#q")).to_have_value("half typ")
    expect(console.locator("#bulk-menu")).to_have_attribute("open", "")
    assert console.evaluate("scrollY") == 300


def test_a_refresh_keeps_panels_as_the_operator_left_them(console, queue):
    job = queue.add("job", attempts=2)
    fail_next(queue, "first", retry_in_ms=0)
    fail_next(queue, "second")
    console.goto(f"/queues/jobs/jobs/{job.id}")
    console.click("#attempt-1 summary")
    console.click("#attempt-2 summary")
    queue.add_job_log(job.id, "a new line")
    refresh(console)
    expect(console.locator("#logs")).to_contain_text("a new line")
    expect(console.locator("#attempt-1 pre")).to_be_visible()
    expect(console.locator("#attempt-2 pre")).to_be_hidden()


def test_it_refreshes_by_itself_and_rests_while_hidden_or_frozen(console, queue):
    queue.add("first")
    console.clock.install()
    console.goto("/jobs")
    console.evaluate("window.calls = 0; addEventListener('htmx:before:request', () => calls++)")

    def calls_in_a_minute():
        console.evaluate("calls = 0")
        console.clock.run_for(60_000)
        return console.evaluate("calls")

    def hide(hidden):
        console.evaluate(
            """hidden => {
              Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
              document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    queue.add("second")
    console.clock.run_for(3500)
    expect(row(console, "second")).to_be_visible()
    hide(True)
    assert calls_in_a_minute() == 0
    queue.add("third")
    hide(False)
    expect(row(console, "third")).to_be_visible()
    button(console, "Live").click()
    assert calls_in_a_minute() == 0


def test_leases_count_down_and_expired_ones_come_first_and_can_be_recovered(console, queue):
    queue.add("healthy")
    claim(queue, lease_ms=3_000_000)
    abandoned = queue.add("abandoned")
    claim(queue, lease_ms=1)
    wait_until(lambda: queue.status().expired_leases)
    console.clock.install()
    console.goto("/leases")
    expect(console.locator("tbody tr").first).to_contain_text(
        re.compile("abandoned.*Expired", re.S)
    )
    button(console, "Recover now").click()
    expect(row(console, "abandoned")).to_have_count(0)
    assert queue.get_job_state(abandoned.id) == "waiting"

    button(console, "Live").click()
    console.clock.fast_forward(30 * 60_000)
    expect(row(console, "healthy").locator(".deadline")).to_contain_text(re.compile(r"in 1\dm"))


def test_an_open_page_outlasts_redis_and_says_so(console, deck):
    with RedisServer(appendonly="yes", appendfsync="always") as redis:
        deck(REDIS_URL=redis.url)
        console.goto("/")
        button(console, "Add job").click()
        console.get_by_label("Queue", exact=True).fill("fresh")
        console.get_by_label("Name", exact=True).fill("job")
        confirm(console, "Add a job", "Added job 1")
        expect(row(console, "fresh")).to_be_visible()
        redis.stop()
        console.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(console.locator("#offline")).to_contain_text("Redis does not", use_inner_text=True)
        expect(console.locator("#offline")).to_be_visible()
        expect(row(console, "fresh")).to_be_visible()

        assert console.reload().status == 503
        expect(console.locator("h1")).to_have_text("Redis is unavailable")
        redis.start()
        expect(row(console, "fresh")).to_be_visible()
        console.close()


def test_when_the_session_ends_the_page_goes_to_sign_in_and_remembers_its_place(console, queue):
    queue.add("job")
    console.goto("/jobs?state=waiting")
    Session.objects.all().delete()
    console.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    console.wait_for_url("**/admin/login/?next=/jobs%3Fstate%3Dwaiting")


def test_under_a_sub_path_every_request_keeps_it(console, settings, queue):
    settings.ROOT_URLCONF = __name__
    job = queue.add("doomed")
    paths = []
    console.on("request", lambda request: paths.append(request.url.split("/", 3)[3]))
    console.goto("/ops/jobs/")
    refresh(console)
    console.keyboard.press("Control+k")
    console.keyboard.type(f"{job.id}\n")
    console.click("#job-menu summary")
    button(console, "Delete").click()
    confirm(console, "Delete 1 job, 1, from jobs?", "is deleted")
    assert console.url.endswith("/ops/jobs/jobs?queue=jobs")
    assert [p for p in paths if not p.startswith(("ops/jobs/", "static/"))] == []


def test_the_keyboard_alone_reaches_and_retries_a_job(console, queue):
    fill(queue, 3)
    finish_all(queue, failing=True)
    second = ops.run(queue, list_ids, "failed").items[1]
    console.goto("/")
    console.keyboard.type("gj")
    console.wait_for_url("**/jobs")
    console.keyboard.type("jjr")
    expect(console.locator("#dialog")).to_contain_text(f"Retry job {second} in jobs")
    assert queue.counts()["failed"] == 3  # A stray key changes nothing.
    console.keyboard.press("Tab")
    console.keyboard.type("it is fixed\n")
    expect_toast(console, "back in the queue")
    assert ops.run(queue, list_ids, "waiting").items == [second]
    console.goto(f"/queues/jobs/jobs/{second}")
    expect(console.locator("#history")).to_contain_text("by boss: it is fixed")


def test_times_follow_the_browser_until_a_zone_is_chosen_and_the_theme_is_kept(
    signed_in, viewer, queue
):
    job = queue.add("job", run_at="2035-01-01T12:00:00Z")
    page = signed_in(viewer, timezone_id="America/New_York")
    page.goto(f"/queues/jobs/jobs/{job.id}")
    expect(page.locator("#run-at")).to_have_text("2035-01-01 07:00:00 EST")
    button(page, "America/New_York").click()
    page.locator("#dialog input[name=zone]").fill("Asia/Dubai")
    page.keyboard.press("Enter")
    expect(page.locator("#run-at")).to_have_text("2035-01-01 16:00:00 UTC+04")

    page.get_by_label("Account and preferences").click()
    button(page, "Dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.locator("#zone-name")).to_have_text("Asia/Dubai")
