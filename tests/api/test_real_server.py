"""Through `queuedeck serve`, whose server rewrites paths and reads bodies as real ones do."""

import re
import resource
from itertools import repeat
from pathlib import Path

import pytest

from queuecore import Queue
from tests.queuedeck.site.programs import QUEUEDECK, Browser, Program, run, site_of

PREFIX = "served"
MIB = 1024 * 1024
# For each process of a capped server: memory on top of what it has, and processor time in all.
SPARE_BYTES = 1024 * MIB
CPU_SECONDS = 60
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
        queue.close()
    with Program(*QUEUEDECK, "serve", "--port", "0", **place) as program, Browser() as http:
        http.root = f"{site_of(program.link())}api/v1"
        token = run(*QUEUEDECK, "token", "robot", "--role", "admin", **place).stdout.strip()
        http.headers["Authorization"] = f"Bearer {token}"
        http.program = program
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


@pytest.fixture(scope="module")
def capped(site):
    """The site, which from now on fails or is killed if it goes past either cap."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("Only Linux can cap a running process.")
    assert site.get(f"{site.root}/queues").ok
    for pid in site.program.family():
        held = int(re.search(r"VmData:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1])
        resource.prlimit(pid, resource.RLIMIT_DATA, (held * 1024 + SPARE_BYTES,) * 2)
        resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    return site


class Flood:
    """A body of 4 GiB, made as it is sent."""

    def __len__(self):
        return 4096 * MIB

    def __iter__(self):
        return repeat(b" " * MIB, 4096)


def job_of(size):
    return holding(b'"%b"' % (b"x" * (size - 2)))


def nested(depth):
    return holding(b"[" * depth + b"]" * depth)


def holding(data):
    return b'{"name":"a","data":%b}' % data


def listed(job, count):
    return b"[%b%b]" % ((job + b",") * (count - 1), job)


JOB = b'{"name":"a"}'
# A body at the limit and how many jobs it has, a body far over it, and what the refusal names.
LIMITS = {
    "data": (lambda: job_of(16 * MIB), 1, lambda: job_of(63 * MIB), "16,777,216"),
    "values": (
        # Escapes and white space do not count, since they are not stored.
        lambda: holding(b'"%b"' % (rb"\u0078" * 4 * MIB)).ljust(60 * MIB),
        1,
        lambda: holding(listed(b"{}", 21 * MIB)),
        "16,777,216",
    ),
    "nesting": (lambda: nested(200), 1, lambda: nested(8 * MIB), "200"),
    "jobs": (lambda: listed(JOB, 10_000), 10_000, lambda: listed(JOB, 5_000_000), "10,000"),
    "bytes": (lambda: listed(job_of(16 * MIB - 50), 4).ljust(64 * MIB), 4, Flood, "67,108,864"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_capped_server_takes_what_is_at_a_limit_and_refuses_what_is_far_over(capped, limit):
    at_limit, count, far_over, named = LIMITS[limit]
    url = f"{capped.root}/queues/{limit}"
    refusal = capped.post(f"{url}/jobs", data=far_over())
    assert (refusal.status_code, refusal.json()["code"]) == (413, "over_limit")
    assert named in refusal.json()["detail"]
    assert capped.get(url).status_code == 404
    assert capped.post(f"{url}/jobs", data=at_limit()).status_code == 201
    assert capped.get(url).json()["counts"]["waiting"] == count
    assert capped.delete(url).status_code == 204


def test_a_capped_server_imports_up_to_the_limits_and_refuses_far_more(capped):
    url = f"{capped.root}/queues/imported"
    for far_over in (b"%b\n" % JOB * 5_000_000, listed(JOB, 5_000_000), Flood()):
        assert capped.post(f"{url}/import", data=far_over).status_code == 413
    assert capped.post(f"{url}/import", data=b"%b\n" % JOB * 10_000).json()["count"] == 10_000
    assert capped.delete(url).status_code == 204


def test_a_capped_server_lists_a_full_page_and_refuses_far_more(capped):
    url = f"{capped.root}/queues/paged"
    assert capped.post(f"{url}/jobs", data=listed(JOB, 1001)).status_code == 201
    page = capped.get(f"{url}/jobs?limit=1000").json()
    assert (len(page["results"]), len(capped.get(page["next"]).json()["results"])) == (1000, 1)
    refusal = capped.get(f"{url}/jobs?limit={10**12}")
    assert (refusal.status_code, "1,000" in refusal.json()["detail"]) == (413, True)
    assert capped.delete(url).status_code == 204
