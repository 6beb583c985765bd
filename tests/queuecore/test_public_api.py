"""What is public, and that the asyncio clients follow the blocking ones."""

import asyncio
import inspect

import pytest

import queuecore
from queuecore import AsyncConnection, AsyncQueue, Connection, InvalidInput, Queue
from queuedeck.jobs import get_queue
from scripts import generate_async

EXPORTS = """
    AsyncConnection AsyncQueue Backoff Band BatchOptions Changes ChildFailed Children Conflict
    Connection Deduplication DoNotRetry Draft DraftOptions Duration Event FinishedState FlowJob
    FlowNode Forecast Group GroupLimitChanges GroupLimits HandlerInfo HandlerOptions Instant
    InvalidInput InvalidStep Job JobAction JobFailed JobNotFound JobOptions JobRef JobStopped
    JobSuspended KeepJobs Lease LimitExceeded Limits LoginRefused Logs NewJob NotFound NotReplicated
    OnFailure OutgoingJob Page PartlyAdded PriorityName Queue QueueError QueueFull QueueLoad
    QueueNotFound QueueStatus RateLimit RateLimited RawJson Recovery RedisFull RedisRefused
    RedisUnavailable Retention RetryLater RunningJob Scheduler SchedulerChanges SchedulerNotFound
    SchedulerOptions Selection Signal SignalTimeout State StateFilter Step StepFailed
    TemplateOptions UnreadableJob UnsupportedQueue UnsupportedServer WaitTimeout WaitingFor Worker
    WorkerCommand WorkerInfo WorkerNotFound WrongState
"""
QUEUE = """
    add add_bulk add_flow add_job add_job_log all_job_schedulers apply_retention cancel_job
    change_delay change_jobs change_priority children_failures children_results clean close command
    control_worker counts create_job drain edit_job_scheduler events forecast get_bands get_children
    get_counts_per_priority get_deduplication_job_id get_delayed get_global_concurrency
    get_global_rate_limit get_group get_group_limits get_groups get_job get_job_counts get_job_logs
    get_job_scheduler get_job_schedulers get_job_schedulers_count get_job_state get_jobs get_leases
    get_paused_job_names get_prioritized get_rate_limit_ttl get_version is_maxed is_paused list_jobs
    name next_runs obliterate pause pause_group pause_job_name pause_job_scheduler prefix
    promote_job promote_jobs rate_limit recent_runs recover remove_deduplication_key
    remove_global_concurrency remove_global_rate_limit remove_group_limits remove_job
    remove_job_scheduler remove_rate_limit_key repair_job_scheduler reschedule_job resume
    resume_group resume_job_name resume_job_scheduler retry_from_step retry_job retry_jobs
    run_job_scheduler select_all select_clean select_drain set_bands set_default_priority
    set_global_concurrency set_global_rate_limit set_group_limits set_max_size set_retention signal
    status stop_and_remove_all_jobs unblock_group update_data upsert_job_scheduler wait_for_result
"""
CONNECTION = "close list_workers prefix queue"
URL = "redis://localhost"


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def methods_of(kind):
    return {name: getattr(kind, name) for name in public_names(kind)}


def test_the_exports():
    assert sorted(queuecore.__all__) == EXPORTS.split()
    assert set(queuecore.__all__) <= public_names(queuecore)


@pytest.mark.parametrize(
    ("thing", "names"),
    [
        (Queue("a"), QUEUE),
        (AsyncQueue("a"), QUEUE),
        (Connection(URL), CONNECTION),
        (AsyncConnection(URL), CONNECTION),
    ],
    ids=["Queue", "AsyncQueue", "Connection", "AsyncConnection"],
)
def test_the_public_names(thing, names):
    assert public_names(thing) == set(names.split())
    for name, method in methods_of(type(thing)).items():
        assert inspect.isfunction(method) and method.__doc__, name


def test_a_projects_queue_adds_only_its_async_methods():
    more = {"aadd", "aadd_bulk", "aadd_flow", "aadd_job", "asignal"}
    assert public_names(get_queue("a")) == set(QUEUE.split()) | more


@pytest.mark.parametrize("module", generate_async.MODULES)
def test_the_generated_module_is_current(module):
    written = generate_async.target(module).read_text()
    assert written == generate_async.generate(module), "Run python -m scripts.generate_async."


def test_every_async_method_that_calls_redis_is_awaited():
    methods = methods_of(AsyncQueue) | methods_of(AsyncConnection)
    plain = {name for name, method in methods.items() if not inspect.iscoroutinefunction(method)}
    assert plain == {"create_job", "events", "queue"}


def test_async_methods_give_results_and_events(redis_url, prefix):
    async def use():
        async with AsyncConnection(redis_url, prefix) as connection:
            queue = connection.queue("jobs")
            job = await queue.add("welcome")
            event = await anext(queue.events("0"))
            waiting = (await queue.get_job_counts())["waiting"]
            return event.job_id == job.id, waiting, await connection.list_workers(["jobs"])

    assert asyncio.run(use()) == (True, 1, [])


@pytest.mark.parametrize(
    ("url", "prefix"),
    [(AsyncConnection(URL), None), (Connection(URL), "other"), (Queue("a"), None), (None, None)],
    ids=["async", "another prefix", "a queue", "nothing"],
)
def test_a_queue_needs_a_url_or_a_connection_of_its_kind(url, prefix):
    with pytest.raises(InvalidInput, match="Give a Redis URL, or a Connection"):
        Queue("a", url, prefix)


def test_the_worker_methods_refuse_bad_input(connection, queue):
    with pytest.raises(InvalidInput, match="queues must be a list"):
        connection.list_workers("jobs")
    with pytest.raises(InvalidInput, match="queue name must be text"):
        connection.list_workers([["jobs"]])
    with pytest.raises(InvalidInput, match="worker id must be text"):
        queue.control_worker(7, "pause")
