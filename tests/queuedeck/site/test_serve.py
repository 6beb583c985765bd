"""`queuedeck serve` with its private Redis, and the commands that go with it."""

import os
import signal
import stat
import sys
from types import SimpleNamespace

import pytest
from redis import Redis

from queuecore import Queue
from queuedeck.site.datadir import DataDir
from tests.queuedeck.site.programs import QUEUEDECK, Browser, Program, run, site_of
from tests.support import wait_until

OWN_WORKER = """
import os
from queuecore import Worker

worker = Worker(os.environ["QUEUEDECK_REDIS_URL"])

@worker.handler("own")
def double(job):
    return job.data * 2
"""
DECLARED = """
from queuedeck.jobs import handler

@handler("declared")
async def triple(job):
    return job.data * 3
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    data = DataDir(tmp_path_factory.mktemp("site") / "däta 100%")
    with Program(*QUEUEDECK, "serve", "--port", "0", "--data-dir", data.path) as program:
        link = program.link()
        yield SimpleNamespace(
            program=program,
            link=link,
            url=site_of(link),
            data=data,
            run=lambda *args, **more: run(*QUEUEDECK, *args, QUEUEDECK_DATA_DIR=data.path, **more),
        )


def test_the_link_opens_the_dashboard_and_the_admin_once(site):
    Queue("seen-on-the-overview", site.data.redis_url).add("job")
    browser = Browser()
    assert site.url.startswith("http://127.0.0.1:")
    assert browser.head(site.link).status_code == 405  # A link preview does not spend it.

    page = browser.get(site.link)
    assert page.url == site.url
    assert page.headers["Content-Encoding"] == "gzip"
    wait_until(lambda: "seen-on-the-overview" in browser.get(site.url).text)
    assert "Queuedeck" in browser.get(f"{site.url}admin/").text
    assert "has been used" in Browser().get(site.link).text


def test_static_files_are_compressed_and_cached_for_good(site):
    browser = Browser()
    assets = browser.assets(browser.get(site.url))
    assert all("immutable" in asset.headers["Cache-Control"] for asset in assets)
    assert max(assets, key=lambda one: len(one.content)).headers["Content-Encoding"] == "gzip"


def test_only_this_user_can_reach_redis_and_the_secrets(site):
    for path in (
        site.data.socket,
        site.data.redis,
        site.data.database,
        site.data.path / "secret-key",
    ):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    with Redis.from_url(site.data.redis_url) as client:
        assert client.config_get("port", "appendonly") == {"port": "0", "appendonly": "yes"}
    assert site.data.database.with_suffix(".sqlite3-wal").exists()


def test_token_prints_only_a_token_with_that_role(site):
    token = site.run("token", "robot", "--role", "viewer").stdout
    Queue("guarded", site.data.redis_url).add("job")
    client = Browser()
    client.headers["Authorization"] = f"Bearer {token.removesuffix(chr(10))}"
    assert client.get(f"{site.url}api/v1/queues/guarded").json()["counts"]["waiting"] == 1
    assert client.post(f"{site.url}api/v1/queues/guarded/pause").status_code == 403


def test_a_password_and_a_new_link_sign_a_user_in(site):
    site.run("password", "ops", "--role", "operator", input="a long pass phrase\r\n")
    page = Browser().submit(f"{site.url}login", username="ops", password="a long pass phrase")
    assert page.url == site.url
    assert Browser().get(site.run("login-link", "ops").stdout.strip()).url == site.url


@pytest.mark.parametrize(
    ("queue", "code", "module", "result"),
    [("own", OWN_WORKER, "work", 14), ("declared", DECLARED, "work.py", 21)],
    ids=["own worker", "declared handler"],
)
def test_worker_finds_the_private_redis(site, tmp_path, queue, code, module, result):
    (tmp_path / "work.py").write_text(code)
    jobs = Queue(queue, site.data.redis_url)
    job = jobs.add("job", 7)
    site.run("worker", module, "--burst", cwd=tmp_path)
    assert jobs.get_job(job.id).result == result


def test_a_port_in_use_is_refused_not_shared(site):
    port = site.url.rstrip("/").rpartition(":")[2]
    assert f"port {port}" in site.run("serve", "--port", port, ok=False).stderr


def test_a_data_directory_in_use_is_refused_for_another_redis(site, redis_url):
    refusal = site.run("serve", "--port", "0", "--redis", redis_url, ok=False).stderr
    assert "different Redis" in refusal


def test_odd_requests_get_an_explanation(site):
    browser = Browser()
    answer = browser.get(site.url, headers={"Host": "elsewhere.example.com"})
    assert (answer.status_code, "--public-url" in answer.text) == (400, True)
    assert browser.get(f"{site.url}no/such/page").status_code == 404
    assert browser.post(f"{site.url}login", data=iter([b"in chunks"])).status_code == 411


def test_jobs_outlast_a_crash_of_redis_and_a_restart_and_no_process_stays(tmp_path):
    data = DataDir(tmp_path / ("too-long-for-a-socket-" * 5))
    serve = (*QUEUEDECK, "serve", "--port", "0", "--data-dir", data.path)
    with Program(*serve) as first:
        browser = Browser()
        browser.get(first.link())
        queue = Queue("kept", data.redis_url)
        job = queue.add("job", {"n": 1})
        (redis,) = (pid for pid, line in first.family().items() if "-server" in line.split()[0])
        os.kill(redis, signal.SIGKILL)
        first.wait_for("Starting it again")
        wait_until(lambda: browser.get(f"{site_of(first.link())}healthz").ok)
        first.stop(signal.SIGKILL)

    with Program(*serve) as second:
        url = second.link()
        assert "login/" not in url
        assert browser.get(url).url == url  # Still signed in, so the secret key is the same.
        assert queue.get_job(job.id).data == {"n": 1}
        assert second.stop(signal.SIGTERM) == 0
        assert "Traceback" not in second.output
    data.socket.parent.rmdir()


STOPPED_IN_A_FINALIZER = """
import signal, time
from queuedeck.site.processes import exit_on_signals

class Dropped:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

exit_on_signals()
Dropped()
time.sleep(30)
print("went on")
"""


def test_a_stop_that_python_drops_is_asked_for_again():
    assert run(sys.executable, "-c", STOPPED_IN_A_FINALIZER).stdout == ""


def test_a_burst_of_stop_signals_stops_it(tmp_path):
    with Program(*QUEUEDECK, "serve", "--port", "0", "--data-dir", tmp_path) as program:
        program.link()
        for number in (signal.SIGINT, signal.SIGTERM) * 20_000:
            os.kill(program.process.pid, number)
        wait_until(lambda: program.process.poll() is not None)
