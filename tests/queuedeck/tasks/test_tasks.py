from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from queuecore import ops
from queuecore.errors import InvalidInput, JobFailed
from queuecore.ops.inspect.status import exists
from queuedeck import exactjson
from queuedeck.jobs import get_queue
from queuedeck.services.queries.job_detail import get_job
from queuedeck.tasks import RedisBackend, compat, job_options
from queuedeck.testing import capture_jobs

pytestmark = pytest.mark.django_db(transaction=True)


def job_of(result):
    queue, _, job_id = result.id.partition(":")
    return get_queue(queue).get_job(job_id)


def test_a_result_follows_its_task(shop, work):
    result = shop.note.using(queue_name="slow", priority=3).enqueue("ü", times=2)
    assert (result.status, result.attempts) == ("READY", 0)
    assert shop.note.get_result(result.id).status == "READY"
    work()
    result = shop.note.get_result(result.id)
    assert (result.status, result.return_value, result.attempts) == ("SUCCESSFUL", ["ü", "ü"], 1)
    assert (result.args, result.kwargs) == (["ü"], {"times": 2})
    assert (result.task.queue_name, result.task.priority) == ("slow", 3)
    assert result.enqueued_at <= result.started_at <= result.finished_at
    assert len(result.id) < 64


def test_larger_priorities_run_first_and_equal_ones_in_order(shop, work):
    for number, priority in enumerate([-100, -10, 0, 0, 10, 100]):
        shop.note.using(priority=priority).enqueue(number)
    work()
    assert shop.calls == [5, 4, 2, 3, 1, 0]


def test_a_secret_passed_by_position_is_masked(shop, work, caller):
    with capture_jobs() as jobs:
        shop.sign_in.enqueue("ann", "hunter2")
    jobs.assert_task(shop.sign_in, "ann", "hunter2")

    result = shop.sign_in.enqueue("ann", "hunter2")
    work()
    assert shop.calls == ["hunter2"]
    assert result.args == shop.sign_in.get_result(result.id).args == ["ann", "hunter2"]
    shown = get_job(caller, *result.id.split(":"))
    assert "hunter2" not in exactjson.render(shown)
    assert '"args":["ann","[masked]"]' in shown.data.text
    assert job_of(shop.note.enqueue("plain")).data == {"args": ["plain"], "kwargs": {}}


def test_run_after(shop, work):
    later = timezone.now().replace(microsecond=0) + timedelta(hours=1)
    result = shop.note.using(run_after=later).enqueue("later")
    shop.note.using(run_after=later - timedelta(days=1)).enqueue("overdue")
    work()
    assert shop.calls == ["overdue"]
    assert job_of(result).run_at.timestamp() == later.timestamp()


def test_a_project_without_time_zones(shop, work, settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Tokyo"
    result = shop.note.using(run_after=timezone.now()).enqueue("now")
    work()
    result.refresh()
    assert result.finished_at <= timezone.now()


def test_async_from_end_to_end(shop, work):
    result = async_to_sync(shop.note_later.aenqueue)("hello")
    work()
    async_to_sync(result.arefresh)()
    assert result.return_value == "hello"


def test_retries_context_and_errors(shop, work):
    recovers, fails = shop.flaky.enqueue(2), shop.flaky.enqueue(3)
    work()
    recovers.refresh()
    fails.refresh()
    assert recovers.return_value == [3, recovers.id, "RUNNING"]
    assert (fails.status, fails.attempts) == ("FAILED", 3)
    assert [error.exception_class for error in fails.errors] == [shop.OutOfStock] * 3
    assert "Attempt 3" in fails.errors[-1].traceback


def test_a_timeout_a_bad_result_and_a_cancel_are_failures(shop, work):
    results = [shop.hang.enqueue(), shop.not_a_number.enqueue(), shop.note.enqueue("never")]
    get_queue("default").cancel_job(job_of(results[2]).id)
    work()
    for result in results:
        result.refresh()
        assert result.status == "FAILED"
        assert issubclass(result.errors[-1].exception_class, BaseException)
    assert results[2].errors[-1].exception_class is JobFailed


@pytest.fixture
def heard():
    heard = []

    def listen(signal, sender, task_result, **_):
        assert sender is RedisBackend
        heard.append((names[signal], task_result.task.name, task_result.status))

    names = {getattr(compat.signals, f"task_{n}"): n for n in ("enqueued", "started", "finished")}
    for signal in names:
        signal.connect(listen)
    yield heard
    for signal in names:
        signal.disconnect(listen)


@pytest.mark.parametrize(
    ("name", "args", "starts", "status"),
    [
        ("note", ["x"], 1, "SUCCESSFUL"),
        ("note_later", ["x"], 1, "SUCCESSFUL"),
        ("flaky", [3], 3, "FAILED"),
        ("not_a_number", [], 1, "FAILED"),
        ("hang", [], 1, "FAILED"),
    ],
)
def test_signals(shop, work, heard, name, args, starts, status):
    getattr(shop, name).enqueue(*args)
    work()
    started = [("started", name, "RUNNING")] * starts
    assert heard == [("enqueued", name, "READY"), *started, ("finished", name, status)]


def test_django_logs_a_failure_with_its_traceback(shop, work, caplog):
    shop.flaky.enqueue(3)
    work()
    (record,) = (r for r in caplog.records if (r.name, r.levelname) == (compat.PACKAGE, "ERROR"))
    assert record.exc_info[0] is shop.OutOfStock


def test_results_expire_one_by_one_and_spare_other_jobs(shop, work):
    theirs = get_queue("default").add(shop.note.module_path, {"args": ["theirs"]})
    gone, kept = shop.forgettable.enqueue(), shop.note.enqueue("kept")
    work()
    assert get_queue("default").apply_retention() == 1
    with pytest.raises(compat.exceptions.TaskResultDoesNotExist):
        gone.refresh()
    assert job_of(kept).opts["resultTtl"] == 7 * 86_400_000
    assert get_queue("default").get_job(theirs.id).state == "completed"


def test_only_declared_tasks_run(shop, work, tmp_path):
    queue = get_queue("default")
    queue.add(f"{shop.__name__}.undeclared", {})
    queue.add("os.mkdir", {"args": [str(tmp_path / "made")]})
    malformed = queue.add(shop.flaky.module_path, {"args": "text"})
    work()
    assert (shop.calls, list(tmp_path.iterdir())) == ([], [])
    assert queue.counts()["delayed"] == 2
    failed = queue.get_job(malformed.id)
    assert (failed.state, failed.attempts_made, '"args"' in failed.error) == ("failed", 1, True)


@pytest.mark.parametrize("result_id", ["", "x", "default:", "default:meta", "other:1", ":", 7])
def test_an_unknown_result(shop, result_id):
    with pytest.raises(compat.exceptions.TaskResultDoesNotExist):
        shop.note.get_result(result_id)


def test_bad_arguments_and_options_are_refused(shop):
    with pytest.raises(TypeError):
        shop.note.enqueue(timezone.now())
    with pytest.raises(InvalidInput, match="NaN"):
        shop.note.enqueue(float("nan"))
    assert not ops.run(get_queue("default"), exists)
    with pytest.raises(InvalidInput, match="retries"):
        job_options(retries=3)(shop.undeclared)


def test_handlers_are_discovered_beside_tasks(shop, work):
    job = get_queue("parcels").add("ship", {"order": 7})
    work()
    assert get_queue("parcels").get_job(job.id).result == "shipped 7"
