"""examples/shop, run as its README says."""

import shutil
import sys

import pytest

from queuecore import Queue
from tests.queuedeck.site.programs import Browser, Program, run
from tests.support import ROOT, free_port, wait_until

MANAGE = (sys.executable, "manage.py")


@pytest.fixture
def project(tmp_path):
    leftovers = shutil.ignore_patterns("*.sqlite3")
    return shutil.copytree(ROOT / "examples/shop", tmp_path / "shop", ignore=leftovers)


def test_a_view_enqueues_a_worker_runs_and_the_dashboard_shows(project, redis_url, prefix):
    where = {"cwd": project, "QUEUEDECK_REDIS_URL": redis_url, "QUEUEDECK_PREFIX": prefix}
    run(*MANAGE, "migrate", **where)
    run(*MANAGE, "queuedeck_token", "ops", "--role=operator", **where)  # Who is not staff.
    password = "u = User.objects.get(username='ops'); u.set_password('a phrase'); u.save()"
    run(*MANAGE, "shell", "-c", password, **where)
    port = free_port()
    url, queue, browser = f"http://127.0.0.1:{port}", Queue("default", redis_url, prefix), Browser()
    with (
        Program(*MANAGE, "queuedeck_worker", **where),
        Program(*MANAGE, "runserver", "--noreload", port, PYTHONUNBUFFERED=1, **where) as server,
    ):
        server.wait_for("Quit the server")
        browser.submit(url, email="customer@example.com")
        (job,) = wait_until(lambda: queue.get_jobs(["completed"]))
        assert job.result == {"sent_to": "customer@example.com"}
        (review,) = queue.get_jobs(["delayed"], ascending=True)[-1:]
        assert review.headers["request_id"] == job.headers["request_id"] != "-"

        browser.submit(browser.get(f"{url}/jobs/").url, username="ops", password="a phrase")
        page = browser.get(f"{url}/jobs/jobs?queue=default&state=completed")
        assert "orders.tasks.send_receipt" in page.text
        assert queue.get_job_scheduler("book-open-orders").pattern == "0 6 * * *"
        assert 'action="/jobs/sign-out"' in page.text
        assert "You are signed out" in browser.submit(f"{url}/jobs/sign-out").text
        assert "/jobs/sign-in" in browser.get(f"{url}/jobs/").url


def test_its_own_tests_pass_without_redis(project):
    done = run(*MANAGE, "test", cwd=project, QUEUEDECK_REDIS_URL=f"unix://{project}/none")
    assert "Ran 6 tests" in done.stderr
