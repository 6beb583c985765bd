"""The main job, end to end: `queuedeck serve` on queues that only Node BullMQ has written."""

from playwright.sync_api import expect

from tests.dashboard.helpers import button, confirm, expect_toast, row
from tests.queuedeck.site.programs import QUEUEDECK, Program
from tests.support import wait_until


def test_an_operator_retries_cancels_reschedules_pauses_and_cleans(
    page, node, redis_url, prefix, tmp_path
):
    mail = node.queue("mail")
    for _ in range(3):
        mail.add("sent", {})
        mail.complete(mail.claim()["id"], "ok")
    bounced = mail.add("bounced", {})["id"]
    mail.fail(mail.claim()["id"], "SMTP is down")
    unwanted = mail.add("unwanted", {})["id"]
    reminder = mail.add("reminder", {}, {"delay": 3_600_000})["id"]
    node.close()  # Also the worker that made the claims above.

    flags = ("--redis", redis_url, "--prefix", prefix, "--data-dir", tmp_path, "--port=0")
    with Program(*QUEUEDECK, "serve", *flags) as serve:
        page.goto(serve.link())
        expect(row(page, "mail")).to_contain_text("No workers")

        button(row(page, "mail"), "Pause").click()
        confirm(page, "Pause mail", "mail is paused")
        assert mail.isPaused()

        button(row(page, "mail"), "Clean").click()
        confirm(page, "Delete 3 completed jobs from mail?", "Deleted 3 completed jobs")
        assert mail.getJobCounts("completed", "failed") == {"completed": 0, "failed": 1}

        page.get_by_role("link", name="Jobs", exact=True).click()
        button(row(page, "bounced"), "Retry").click()
        expect(row(page, "bounced")).to_contain_text("waiting")

        button(row(page, "unwanted"), "Cancel").click()
        confirm(page, f"Cancel 1 job, {unwanted}, in mail?", "is cancelled")
        expect(row(page, "unwanted")).to_contain_text("cancelled")

        button(row(page, "reminder"), "Reschedule").click()
        page.get_by_label("Date and time").fill("2035-06-01T09:00")
        confirm(page, "2035-06-01 09:00:00 UTC", "runs at 2035-06-01 09:00:00 UTC")

        worker = mail.worker()
        page.get_by_role("link", name="Overview").click()
        button(row(page, "mail"), "Resume").click()
        expect_toast(page, "running again")
        last = mail.add("last", {})["id"]
        wait_until(lambda: mail.getJobState(last) == "completed")
        assert worker.ran() == [bounced, last]
        assert mail.getJobState(reminder) == "delayed"
        page.goto(f"{page.url}queues/mail/jobs/{reminder}")
        expect(page.locator("#run-at")).to_have_text("2035-06-01 09:00:00 UTC")
        page.close()
