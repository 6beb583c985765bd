from playwright.sync_api import expect

from tests.queuecore.ops.helpers import fail_next, nonzero_counts


def run_on_row(page, row, label):
    page.locator("#result_list tr", has_text=row).get_by_role("checkbox").check()
    page.locator("select[name=action]").select_option(label=label)
    page.locator("button[name=index]").click()


def test_retry_cancel_and_pause_each_reach_the_audit_page(signed_in, operator, connection):
    queue = connection.queue("eu/mail")
    queue.add("welcome", job_id="order/7")
    fail_next(queue, "SMTP 451")
    queue.add("reminder", delay=3600)
    page = signed_in(operator)
    page.goto("/admin/")

    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_role("link", name="Failed (1)").click()
    run_on_row(page, "SMTP 451", "Retry")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator(".messagelist")).to_contain_text("Job order/7 is back in the queue.")

    page.get_by_role("link", name="Delayed (1)").click()
    page.locator("#result_list tbody a").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".qd-questions")).to_contain_text("Cancel 1 job, 2, in eu/mail?")
    page.get_by_role("button", name="Yes, cancel").click()
    expect(page.locator(".qd-fields")).to_contain_text("cancelled")

    page.get_by_role("link", name="Queues", exact=True).click()
    run_on_row(page, "eu/mail", "Pause")
    page.get_by_label("Reason").fill("database upgrade")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#result_list")).to_contain_text("paused")
    assert queue.is_paused()
    assert nonzero_counts(queue) == {"waiting": 1, "cancelled": 1}

    page.get_by_role("link", name="Audit log").click()
    expect(page.locator("td.field-action")).to_have_text(["pause_queue", "cancel_job", "retry_job"])
    expect(page.locator("td.field-actor")).to_have_text(["ops"] * 3)
    page.goto("/audit")
    for words in ("database upgrade", "order/7", "is cancelled"):
        expect(page.locator("main")).to_contain_text(words)
