"""Through `queuedeck serve`, whose server rewrites paths and reads bodies as real ones do."""

import pytest

from queuecore import Queue
from tests.site.programs import QUEUEDECK, Browser, Program, run, site_of

PREFIX = "served"
MIB = 1024 * 1024
NAMES = [
    "eu/mail",
    "a#b",
    "ü 50%",
    "a%2Fb",
    "a?b=c&d",
    "..",
    ".",
    "~",
    "~2F",
    "a\\b",
    "a;b+c",
    "{t}",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, redis_url):
    place = {
        "QUEUEDECK_DATA_DIR": tmp_path_factory.mktemp("served"),
        "QUEUEDECK_REDIS_URL": redis_url,
        "QUEUEDECK_PREFIX": PREFIX,
    }
    for name in NAMES:
        queue = Queue(name, redis_url, prefix=PREFIX)
        queue.add_bulk([{"name": name, "job_id": job_id} for job_id in ("order", "order/7", name)])
        queue.upsert_job_scheduler(name, pattern="0 9 * * *")
        queue.connection.close()
    with Program(*QUEUEDECK, "serve", "--port", "0", **place) as program, Browser() as http:
        http.root = f"{site_of(program.link())}api/v1"
        token = run(*QUEUEDECK, "token", "robot", "--role", "admin", **place).stdout.strip()
        http.headers["Authorization"] = f"Bearer {token}"
        yield http


@pytest.mark.parametrize("name", NAMES)
def test_any_name_is_reached_by_its_url_and_only_it(site, name):
    [queue] = [q for q in site.get(f"{site.root}/queues").json()["results"] if q["name"] == name]
    assert site.post(f"{queue['url']}/pause").json()["name"] == name

    rows, url = {}, f"{queue['url']}/jobs?state=waiting&limit=1"
    while url:
        page = site.get(url).json()
        rows |= {row["id"]: row for row in page["results"]}
        url = page["next"]
    assert rows.keys() == {"order", "order/7", name}
    for job_id in ("order/7", name):
        job = site.post(f"{rows[job_id]['url']}/cancel").json()
        assert (job["queue"], job["id"], job["state"]) == (name, job_id, "cancelled")
        assert site.delete(job["url"]).status_code == 204
    assert site.get(rows["order"]["url"]).json()["state"] == "waiting"

    [scheduler] = site.get(f"{site.root}/schedulers", params={"queue": name}).json()["results"]
    assert site.get(scheduler["url"]).json()["id"] == name
    [run] = site.get(f"{queue['url']}/jobs?state=delayed").json()["results"]
    assert site.get(run["url"]).json()["scheduler_id"] == name


def test_the_default_limits_hold_over_the_wire(site):
    url = f"{site.root}/queues/large/jobs"
    assert site.post(url, json={"name": "a", "data": "x" * (16 * MIB - 2)}).status_code == 201
    assert site.post(url, json={"name": "a", "data": "x" * (16 * MIB - 1)}).status_code == 413
    assert len(site.post(url, json=[{"name": "a"}] * 10_000).json()["results"]) == 10_000
    assert site.post(url, json=[{"name": "a"}] * 10_001).status_code == 413
    assert "MAX_REQUEST_BYTES" in site.post(url, data=b" " * (64 * MIB + 1)).json()["detail"]
    assert site.get(f"{site.root}/queues/large").json()["counts"]["waiting"] == 10_001
    assert site.delete(f"{site.root}/queues/large").status_code == 204
