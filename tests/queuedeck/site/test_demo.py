import shutil
import signal

from queuecore import Connection
from queuedeck.site.datadir import DataDir
from tests.queuedeck.site.programs import QUEUEDECK, Browser, Program, site_of
from tests.support import wait_until


def test_the_demo_is_full_at_once_keeps_to_itself_and_leaves_nothing(
    tmp_path, raw, redis_url, prefix
):
    theirs = {"QUEUEDECK_REDIS_URL": redis_url, "QUEUEDECK_PREFIX": prefix, "TMPDIR": tmp_path}
    with Program(*QUEUEDECK, "demo", "--port=0", **theirs) as demo:
        link = demo.link()
        browser = Browser()
        assert "webhooks" in browser.get(link).text

        def get(path):
            return browser.get(f"{site_of(link)}api/v1/{path}").json()["results"]

        queues = {queue["name"]: queue for queue in get("queues")}
        for state in queues["emails"]["counts"].keys() - {"active"}:
            assert any(queue["counts"][state] for queue in queues.values()), state
        assert queues["search-index"]["paused"]
        noisy, *others = get("queues/catalog/groups")
        assert noisy["backlog"] > 10 * sum(group["backlog"] for group in others)
        assert "being upgraded" in str(get("audit"))
        assert len(get("failures")) >= 6
        assert len(get("job-types?period=week")) >= 12
        assert "piling up" in browser.get(site_of(link)).text
        assert browser.get(f"{site_of(link)}api/v1/memory").json()["connections"][0]["full_in_ms"]
        assert len(get("schedulers")) >= 4
        assert "key_demo" not in str(get("jobs?queue=payments"))

        (directory,) = tmp_path.glob("queuedeck-demo-*")
        with Connection(DataDir(directory).redis_url, prefix) as redis:
            emails, media = redis.queue("emails"), redis.queue("media")
            done = emails.status().completed_total
            wait_until(lambda: emails.status().completed_total > done)
            wait_until(
                lambda: any(
                    job.name == "transcode" and job.progress for job in media.get_jobs(["active"])
                )
            )
            assert [lease.expired for lease in redis.queue("exports").get_leases()] == [True]

        wait_until(lambda: "payments" in [one["queue"] for one in get("alerts")], interval=0.3)
        assert demo.stop(signal.SIGINT) == 0
        assert "Traceback" not in demo.output and "ERROR" not in demo.output
    assert not directory.exists()
    shutil.rmtree(DataDir(directory).socket.parent, ignore_errors=True)  # If its path was too long.
    assert not any(raw.scan_iter(f"{prefix}:*", count=10_000))
