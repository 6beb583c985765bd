"""Groups in the console, the admin and on the command line."""

import pytest
from django.core.management import call_command
from django.urls import reverse
from playwright.sync_api import expect

from queuecore import GroupLimits
from queuedeck.templatetags.queuedeck_links import link
from tests.dashboard.conftest import MARKUP
from tests.dashboard.helpers import button, confirm, expect_toast, row, said, submit
from tests.dashboard.test_tasks import COUNT_CLICKS
from tests.queuecore.ops.helpers import claim, fail_next, fill


def test_find_who_floods_a_queue_and_cap_them_in_four_clicks(console, queue):
    queue.add_bulk([{"name": "sync", "group": f"shop-{n % 300}"} for n in range(600)])
    fill(queue, 5000, group="megamart")
    console.add_init_script(COUNT_CLICKS)
    console.goto("/")
    row(console, "jobs").get_by_role("link", name="jobs", exact=True).click()
    console.get_by_role("link", name="Groups 301").click()
    first = console.locator("#groups tbody tr").first
    expect(first).to_contain_text("megamart")
    expect(first).to_contain_text("5,000")
    button(first, "Set limits").click()
    expect(console.get_by_label("Jobs at once")).to_be_focused()
    console.keyboard.type("2")
    console.click("#confirm")
    expect_toast(console, "The group megamart runs with these limits: 2 at once.")
    assert console.evaluate("Number(sessionStorage.clicks)") == 4
    started = [job.group for jobs in iter(lambda: claim(queue, 500), []) for job in jobs]
    assert (len(started), started.count("megamart")) == (602, 2)
    expect(first).to_contain_text("At its cap")


def test_a_blocked_group_leads_from_its_queue_to_its_job_and_is_unblocked(console, queue):
    queue.set_group_limits(ordered=True)
    head, _ = fill(queue, 2, group=MARKUP)
    fail_next(queue)
    console.goto(link("queue", "jobs"))
    console.get_by_role("link", name="Blocked groups").click()
    console.get_by_role("link", name=f"job {head.id}").click()
    console.locator("#blocks").get_by_role("link").click()
    button(row(console, MARKUP), "Unblock").click()
    confirm(console, f"go on without job {head.id}?", "goes on without")
    assert [job.name for job in claim(queue)] == ["1"]


def test_the_form_saves_only_what_was_edited(console, queue):
    queue.set_group_limits("acme", concurrency=3, rate=(10, 90), ordered=False)
    console.goto(link("groups", "jobs"))
    button(row(console, "acme"), "Set limits").click()
    console.get_by_label("Jobs at once").fill("")
    queue.set_group_limits("acme", max_size=7, rate=(20, 90))
    console.click("#confirm")
    expect_toast(console, "20 in")
    own = queue.get_group_limits("acme")
    assert (own.concurrency, own.max_size, own.rate.max, own.ordered) == (None, 7, 20, False)


def test_a_held_job_says_why_and_a_name_is_resumed_from_its_queue(web, queue):
    job = queue.add(" mail ")
    assert submit(web, "pause_job_name", "jobs", name=" mail ").status_code == 204
    assert "Jobs named ' mail ' are paused." in said(web.get(link("job", "jobs", job.id)))
    assert "Job names paused" in said(web.get(link("overview")))
    assert submit(web, "resume_job_name", "jobs", name=" mail ").status_code == 204
    assert len(claim(queue)) == 1


@pytest.mark.parametrize("query", [{"sort": "size"}, {"cursor": "x"}, {"name": "x" * 5000}])
def test_a_wrong_address_is_refused(web, queue, query):
    queue.add("a", group="acme")
    assert web.get(link("groups", "jobs", **query)).status_code in (400, 413)


def test_the_admin_lists_limits_and_pauses_groups(session_client, administrator, queue):
    administrator.is_staff = True
    administrator.save()
    client, url = session_client(administrator), reverse("admin:queuedeck_group_changelist")
    fill(queue, 1, group="small")
    fill(queue, 3, group="a/b")
    for address in (url, f"{url}?queue=jobs&sort=backlog"):
        assert "a/bjobswaiting3" in said(client.get(address)).replace(" ", "")
    chosen = {"index": 0, "_selected_action": "jobs/a~2Fb", "confirm": "yes"}
    client.post(url, {"action": "pause_group", **chosen})
    client.post(url, {"action": "set_group_limits", "concurrency": 4, **chosen})
    page = said(client.get(reverse("admin:queuedeck_group_change", args=["jobs/a~2Fb"])))
    assert ("The group 'a/b' is paused." in page, "4 at once" in page) == (True, True)


@pytest.mark.django_db(transaction=True)
def test_the_command_line_lists_and_limits_groups(deck, queue, capsys):
    fill(queue, 3, group="acme")
    call_command("queuedeck", "set-group-limits", "jobs", "acme", "--concurrency=2", "--ordered")
    call_command("queuedeck", "pause-group", "jobs", "acme")
    call_command("queuedeck", "groups", "jobs", "--sort=age")
    assert "The group 'acme' is paused." in capsys.readouterr().out.splitlines()[-1]
    assert queue.get_group_limits("acme") == GroupLimits(concurrency=2, ordered=True)
