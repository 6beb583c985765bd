from queuecore.ops.consume.workers import HandlerInfo, QueueLoad
from queuedeck.duties import Turn, memory
from tests.queuecore.worker.helpers import publish_heartbeat
from tests.queuedeck.services.queries.attempts import count_attempts, work

NAME = "mail/send ü?"


def test_job_types_page_on_and_each_leads_to_its_chart_and_policy(api, queue, redis_url):
    queue.add_bulk([{"name": NAME, "data": {"failures": 1}, "attempts": 2}] * 2 + [{"name": "b"}])
    work(redis_url, queue)
    count_attempts()
    for worker, attempts in (("old-1", 3), ("old-2", 3), ("new", 5)):
        policy = "thread", attempts, None, None, None
        handlers = [HandlerInfo(None, "any", *policy), HandlerInfo(NAME, "send", *policy)]
        process = {"name": worker, "host": "box", "uptime_ms": 1}
        publish_heartbeat(queue, worker, process, QueueLoad("jobs", 1, 0, 0, 0, [], handlers))

    first = api.get("/job-types", queue="jobs", period="day", limit=1)
    (row,) = first["results"]
    assert (row["name"], row["completed"], row["retried"], row["failure_rate"]) == (NAME, 2, 2, 0.5)
    assert [other["name"] for other in api.get(first["next"])["results"]] == ["b"]
    detail = api.get(row["url"])
    assert detail["figures"]["retried"] == sum(p["retried"] or 0 for p in detail["points"]) == 2
    policies = {(one["function"], one["attempts"], *one["workers"]) for one in detail["handlers"]}
    assert policies == {("send", 3, "old-1", "old-2"), ("send", 5, "new")}
    assert api.get("/queues/jobs/job-types/never")["figures"] is None
    api.get("/job-types", 400, sort="stats")
    api.get("/job-types", 404, queue="absent")


def test_failures_lead_to_the_jobs_that_are_retrying(api, queue, redis_url):
    queue.add_bulk([{"name": "a", "data": {"failures": 1}, "attempts": 2, "backoff": 600}] * 3)
    work(redis_url, queue)
    found = api.get("/failures", queue="jobs")
    assert (found["results"], found["retrying"]["total"]) == ([], 3)
    jobs = api.get(found["retrying"]["groups"][0]["jobs_url"])["results"]
    assert [job["state"] for job in jobs] == ["delayed"] * 3


def test_memory_lists_the_largest_queue_first(api, connection):
    connection.queue("small").add("job")
    connection.queue("wide").add("job", "x" * 100_000)
    count_attempts("small", "wide")
    memory.run(Turn())
    found = api.get("/memory", limit=1)
    (wide,) = found["results"]
    assert wide["queue"] == "wide" and wide["states"][0]["bytes"] > 100_000
    assert api.get(found["next"])["results"][0]["queue"] == "small"
    assert found["connections"][0]["used_bytes"] > 100_000
