"""What must hold in an upgrade. Each check yields its violations."""

from collections import Counter
from contextlib import suppress
from itertools import pairwise

from tests.chaos.ledger import read_ledger
from tests.support import wait_until

PAGES = ("/", "/jobs", "/failures", "/leases", "/schedulers", "/workers", "/charts", "/audit")


def soon(condition, seconds=60):
    with suppress(AssertionError):
        return wait_until(condition, seconds, 0.5)
    return None


def outbox_moves(run):
    """Outbox rows of both releases are relayed while both run"""

    def unrelayed():
        ledger = read_ledger(run.directory)
        swept = {entry["key"] for entry in ledger["added"] if entry["job"] == "swept"}
        return swept - {entry["key"] for entry in ledger["ran"]}

    keys = unrelayed()
    if not soon(lambda: not keys & unrelayed()):
        yield f"{sorted(keys & unrelayed())} have not run"


def pauses_cross(run):
    """A queue that one release pauses, the other can add to and resume"""
    for one, other in ((run.old, run.new), (run.new, run.old)):
        queue, route = (
            run.connection.queue(f"paused-by-{one.name}"),
            f"/queues/paused-by-{one.name}",
        )
        queue.add("first")
        one.api("POST", f"{route}/pause").raise_for_status()
        for release in (other, one):
            release.api("POST", f"{route}/jobs", name=release.name).raise_for_status()
        other.api("POST", f"{route}/resume").raise_for_status()
        names = [job.name for job in run.work_off(queue.name)]
        if sorted(names) != ["first", "new", "old"]:
            yield f"after a pause by the {one.name} release, {names} ran"


def consoles_answer(run):
    """Both consoles show every page, and jobs that are grouped, suspended or have headers"""
    idle = run.connection.queue("idle")
    jobs = [
        idle.add("grouped", group="acme"),
        idle.add("late", group="acme", delay=3600),
        idle.add("marked", headers={"tenant": "acme"}, expires=3600),
        suspended := run.connection.queue("shared").add("workflow", {"key": "suspended"}),
    ]
    soon(lambda: run.connection.queue("shared").get_job(suspended.id).steps)
    paths = [*PAGES, "/queues/shared", *(f"/queues/{job.queue}/jobs/{job.id}" for job in jobs)]
    for release in (run.old, run.new):
        for path in paths:
            if (status := release.page(path).status_code) != 200:
                yield f"the {release.name} console answers {status} for {path}"
    if not (answer := run.old.api("POST", f"/queues/shared/jobs/{suspended.id}/cancel")).ok:
        yield f"the old console cannot cancel a suspended job: {answer.text}"


def bulk_operations_run(run):
    """Both consoles run bulk operations on the migrated database"""
    for release in (run.old, run.new):
        queue = run.connection.queue(f"bulk-{release.name}")
        queue.add_bulk([{"name": "later", "delay": 3600}] * 3)
        order = {"action": "cancel", "queue": queue.name, "state": "delayed"}
        answer = release.api("POST", "/operations", **order)
        if not (answer.ok and soon(lambda queue=queue: queue.counts()["cancelled"] == 3)):
            yield f"the {release.name} console answered {answer.status_code}: {answer.text[:200]}"


def held_jobs_survive(run):
    """A grouped job that the old console acts on runs or ends, and its group goes on"""
    for method, action in (("POST", "/cancel"), ("DELETE", ""), ("POST", "/promote")):
        for delay in (None, 3600):
            queue = run.connection.queue(f"held{action.replace('/', '-')}-{delay}")
            queue.set_group_limits(ordered=True)
            head = queue.add("head", group="acme", delay=delay)
            queue.add("next", group="acme")
            answer = run.old.api(method, f"/queues/{queue.name}/jobs/{head.id}{action}")
            is_gone = answer.ok and action != "/promote"
            right = ["next"] if is_gone else ["head", "next"]
            if (names := [job.name for job in run.work_off(queue.name, len(right))]) != right:
                yield f"after a {answer.status_code} in {queue.name}, {names} ran"


def ran_once(run):
    """Every job of either release ran to its end exactly once"""
    ledger = read_ledger(run.directory)
    runs = Counter(entry["key"] for entry in ledger["ran"])
    for entry in ledger["added"]:
        if runs[entry["key"]] != 1:
            yield f"{entry['key']} ({entry['job']}) ran {runs[entry['key']]} times"


def arguments_typed(run):
    """The new release restores a task's typed arguments, and the old one gets their JSON"""
    for entry in read_ledger(run.directory)["ran"]:
        right = "UUID" if entry["release"] == "new" else "str"
        if entry.get("order", right) != right:
            yield f"{entry['key']} got a {entry['order']}"


def schedule_lives(run):
    """The declared schedule never fired twice for one slot, and still fires"""

    def slots():
        ticks = read_ledger(run.directory)["ticked"]
        return sorted(int(entry["id"].rpartition(":")[2]) for entry in ticks)

    before = slots()
    yield from (f"it fired for {a} and {b}" for a, b in pairwise(before) if b - a < 1000)
    if not soon(lambda: len(slots()) > len(before)):
        yield "it has stopped"


def nothing_left(run):
    """No job has failed or is stuck, no group keeps a slot, and the new release logged no error"""
    for queue in map(run.connection.queue, ("shared", "default")):
        if failed := queue.counts()["failed"]:
            yield f"{failed} jobs of {queue.name} have failed"
    shared = run.connection.queue("shared")
    if not soon(lambda: not any(g.running or g.deferred for g in shared.get_groups())):
        yield f"the groups are {shared.get_groups()}"
    for log in run.directory.glob("new-*.log"):
        yield from (line for line in log.read_text().splitlines() if " ERROR " in line)


SIDE_BY_SIDE = (outbox_moves, pauses_cross, consoles_answer, bulk_operations_run, held_jobs_survive)
AFTERWARDS = (ran_once, arguments_typed, schedule_lives, nothing_left)
