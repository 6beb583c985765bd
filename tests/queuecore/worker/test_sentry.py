"""Real sentry-sdk 2 and 3, with nothing set up but `sentry_sdk.init`."""

import sys

import pytest

from queuecore import ops
from queuecore.ops.consume.claims import exchange
from tests.queuedeck.site.programs import run
from tests.support import ROOT
from tests.support.sentry import PATHS, read_events


@pytest.fixture(params=PATHS)
def events_of_a_run(request, redis_url, prefix, tmp_path):
    def work(*more):
        path = tmp_path / "events"
        command = [sys.executable, "-m", "tests.queuecore.worker.sentry_app", redis_url, prefix]
        run(*command, path, *more, cwd=ROOT, PYTHONPATH=PATHS[request.param])
        return read_events(path, request.param)

    return work


def by_job(events):
    found = {event["contexts"]["job"]["id"]: event for event in events}
    assert len(found) == len(events)
    return found


def crumbs(event):
    texts = (crumb.get("message", "") for crumb in event.get("breadcrumbs", {}).get("values", ()))
    return [text for text in texts if text.startswith("by ")]


def test_each_job_has_its_own_scope_and_a_final_failure_is_one_event(queue, events_of_a_run):
    kinds = ("plain", "async", "isolated")
    for name in kinds:
        queue.add(name, {"user": "ann"})
        queue.add(name, {"do": "raise", "password": "hunter2-secret"}, job_id=f"{name}-nobody")
        queue.add(name, {"do": "raise", "user": "bob"}, job_id=f"{name}-bob", attempts=3)
        queue.add(name, {"do": "recover"}, attempts=2)
        queue.add(name, {"do": "put off"})
    events = by_job(events_of_a_run())
    assert events.keys() == {f"{name}-{who}" for name in kinds for who in ("nobody", "bob")}
    for name in kinds:
        nobody, bob = events[f"{name}-nobody"], events[f"{name}-bob"]
        assert (nobody.get("user", {}).get("id"), crumbs(nobody)) == (None, [])
        assert nobody["tags"] == {"service": "shop", "queue": "jobs"}
        assert (bob["user"]["id"], bob["tags"]["tenant"], crumbs(bob)) == ("bob", "bob", ["by bob"])
        assert (bob["transaction"], bob["contexts"]["job"]["attempt"]) == (name, 3)
        [raised] = nobody["exception"]["values"]
        assert (raised["type"], "hunter2" in raised["value"]) == ("ValueError", False)
        assert raised["stacktrace"]["frames"][-1]["function"] == "act"
    assert len({event["contexts"]["trace"]["trace_id"] for event in events.values()}) == 6


def test_failures_that_are_no_exception_of_the_handler(queue, events_of_a_run, raw):
    queue.add("abandoned", job_id="left")
    ops.run(queue, exchange, [], 1, 60_000, "gone")
    raw.delete(f"{queue.prefix}:jobs:left:lock")
    queue.add("slow", {"do": "hang", "user": "ann"}, job_id="timeout", timeout=0.1)
    queue.add("odd", {"do": "return nonsense"}, job_id="result")
    queue.add("noisy", {"do": "log and raise"}, job_id="logged")
    queue.add("isolated", {"do": "die"}, job_id="killed")
    events = by_job(events_of_a_run("supervised"))
    assert {job_id: event["transaction"] for job_id, event in events.items()} == {
        "left": "abandoned",
        "timeout": "slow",
        "result": "odd",
        "logged": "noisy",
        "killed": "isolated",
    }
    assert events["timeout"]["user"]["id"] == "ann"
    assert events["timeout"]["fingerprint"] == ["slow", "TimeoutError"]


def test_a_job_that_crashes_its_worker(queue, events_of_a_run):
    queue.add("fatal", {"do": "crash"}, job_id="crash")
    events = by_job(
        [event for event in events_of_a_run("supervised") if "job" in event["contexts"]]
    )
    assert (list(events), events["crash"]["transaction"]) == (["crash"], "fatal")
    assert "crashed its worker" in events["crash"]["message"]
