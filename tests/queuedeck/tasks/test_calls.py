from datetime import timedelta
from uuid import UUID, uuid4

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from django.utils import timezone

from queuecore.errors import InvalidInput, LimitExceeded, QueueFull
from queuedeck import jobs
from queuedeck.checks import check_declarations
from queuedeck.jobs import get_queue
from queuedeck.tasks import aenqueue_many, call, cancel, enqueue_many, job_options
from tests.queuedeck.tasks.test_tasks import heard, job_of  # noqa: F401

pytestmark = pytest.mark.django_db(transaction=True)


def unfinished(queue="default"):
    return sum(get_queue(queue).counts().values())


def test_a_call_takes_job_options_over_those_of_its_task(shop):
    later = shop.flaky.using(run_after=timezone.now() + timedelta(days=1))
    plain = call(later, 0)
    result = plain.options(delay=5, attempts=9).options(job_id="flaky-7", result_ttl=None).enqueue()
    assert result.id == "default:flaky-7"
    opts = job_of(result).opts
    assert (opts["delay"], opts["attempts"], "resultTtl" in opts) == (5000, 9, False)
    assert job_of(plain.enqueue()).opts["attempts"] == 3


def test_many_keep_their_order_across_queues(shop, work, heard):  # noqa: F811
    tasks = [shop.note, shop.note.using(queue_name="slow")]
    results = enqueue_many(call(tasks[n % 2], n) for n in range(6))
    assert heard == [("enqueued", "note", "READY")] * 6
    work()
    assert [shop.note.get_result(one.id).return_value for one in results] == [[n] for n in range(6)]
    assert enqueue_many([]) == []


def test_many_wait_for_the_commit(shop):
    with transaction.atomic():
        results = enqueue_many(call(shop.note, n).options(opts={"own": 1}) for n in range(3))
        assert unfinished() == 0
    assert [job_of(one).opts["own"] for one in results] == [1, 1, 1]


def test_from_async_code(shop):
    async_to_sync(call(shop.note, 1).aenqueue)()
    async_to_sync(aenqueue_many)([call(shop.note, 2)])
    assert unfinished() == 2


def test_one_bad_call_adds_none(shop):
    too_large = call(shop.note_later.using(queue_name="slow"), "x" * 99).options(size_limit=50)
    with pytest.raises(LimitExceeded, match="note_later"):
        enqueue_many([call(shop.note, 1), too_large])
    with pytest.raises(InvalidInput, match="call()"):
        enqueue_many([call(shop.note, 1), shop.note])
    assert unfinished() == 0


def test_a_mistake_in_a_call_names_the_task(typed):
    for cause, mistake in {
        "missing a required argument: 'b'": lambda: typed.add.enqueue(1),
        "missing a required argument: 'a'": lambda: call(typed.add, b=1).enqueue(),
        "too many": lambda: call(typed.add, 1, 2, 3),
        "unexpected keyword argument 'c'": lambda: call(typed.add, 1, 2, c=3),
        "Did you mean attempts": lambda: call(typed.add, 1, 2).options(atempts=3),
        "Use delay": lambda: call(typed.add, 1, 2).options(countdown=3),
        "delay": lambda: call(typed.add, 1, 2).options(delay="soon"),
    }.items():
        with pytest.raises(InvalidInput, match=f"typed.add.*{cause}"):
            mistake()
    assert unfinished() == 0


def test_a_decorator_may_supply_an_argument(typed, work):
    result = typed.fetch.enqueue(uuid4())
    work()
    assert job_of(result).result == [4, "injected"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"isolation": "proces"}, "isolation"),
        ({"atempts": 3}, "Did you mean attempts"),
        ({"unique": "order_id"}, "unique must be"),
        ({"unique": lambda order, **_: order}, "asks for 'order'"),
    ],
)
def test_a_mistake_in_a_declaration_names_the_task(options, cause):
    def refund(order_id): ...

    with pytest.raises(InvalidInput, match=f"refund are not valid.*{cause}"):
        job_options(**options)(refund)


def test_unique_by_the_arguments_however_they_are_spelled(typed, work, heard):  # noqa: F811
    order = uuid4()
    first = typed.index.enqueue(order, frozenset("abc"))
    assert typed.index.enqueue(tags=frozenset("cba"), deep=False, order_id=order).id == first.id
    assert typed.index.enqueue(str(order), frozenset("abc")).id == first.id
    assert typed.index.enqueue(order, frozenset("abc"), deep=True).id != first.id
    assert (unfinished(), len(heard)) == (2, 2)
    work()
    assert typed.index.enqueue(order, frozenset("abc")).id != first.id


def test_unique_by_a_function(typed):
    calls = [call(typed.sync, order, why) for order, why in [(0, "a"), (0, "b"), (1, "c")]]
    first, second, third = enqueue_many(calls)
    assert first.id == second.id != third.id
    assert calls[0].options(unique=False).enqueue().id != first.id
    assert typed.sync.enqueue(None).id != typed.sync.enqueue(None).id
    with pytest.raises(InvalidInput, match="unique function of .*typed.sync raised"):
        calls[0].options(unique=lambda reason: reason.pk).enqueue()


def test_cancel(shop, work):
    never, done = shop.note.enqueue("never"), shop.note.enqueue("done")
    assert cancel(never) is True
    work()
    never.refresh()
    assert (shop.calls, never.status) == (["done"], "FAILED")
    assert (cancel(never), cancel(done)) == (False, False)
    with pytest.raises(InvalidInput, match="get_result"):
        cancel(done.id)


def test_a_job_under_a_former_name_runs_and_has_a_result(typed, work):
    order = uuid4()
    job = get_queue("default").add("billing.tasks.old_charge", {"args": [str(order)]})
    work()
    assert typed.charge.get_result(f"default:{job.id}").return_value == order


def test_check_finds_an_alias_that_names_another_task(typed, monkeypatch):
    monkeypatch.setitem(typed.charge.func.job_options, "aliases", [typed.add.module_path])
    (error,) = check_declarations()
    assert (error.id, "typed.charge also names" in error.msg) == ("queuedeck.E007", True)


def test_an_exception_outside_retry_on_ends_the_task_under_its_class(typed, work, heard):  # noqa: F811
    result = typed.charge.enqueue(UUID(int=0))
    work()
    result.refresh()
    assert [error.exception_class for error in result.errors] == [KeyError]
    assert heard[1:] == [("started", "charge", "RUNNING"), ("finished", "charge", "FAILED")]


def test_a_schedule_checks_its_call_and_keeps_a_unique_task_from_overlapping(typed, monkeypatch):
    monkeypatch.setattr(jobs, "schedules", {})
    for mistake in ({"args": [1]}, {"args": [1, 2], "atempts": 3}):
        with pytest.raises(InvalidInput, match="'sum' of .*typed.add"):
            jobs.schedule("sum", typed.add, every=60, **mistake)
    jobs.schedule("index", typed.index, every=60, args=[uuid4()])
    assert jobs.schedules["default", "index"].definition.opts["overlap"] == "skip"


def test_a_unique_key_is_freed_however_its_task_ends(shop, work):
    once = call(shop.hang).options(unique=True)
    ids = set()
    for end in (
        cancel,
        lambda one: get_queue("default").remove_job(job_of(one).id),
        lambda _: work(),
    ):
        ids.add((result := once.enqueue()).id)
        assert once.enqueue().id == result.id
        end(result)
    assert len(ids | {once.enqueue().id}) == 4


def test_a_later_queue_that_is_full_says_what_was_stored(shop):
    get_queue("slow").set_max_size(1)
    slow = shop.note.using(queue_name="slow")
    with pytest.raises(QueueFull, match="first 1 of 3") as caught:
        enqueue_many([call(shop.note, 1), call(slow, 2), call(slow, 3)])
    assert (len(caught.value.stored), unfinished(), unfinished("slow")) == (1, 1, 0)


def test_an_expired_task_is_announced_with_its_reason(shop, work, heard):  # noqa: F811
    result = call(shop.note, "late").options(expires=1, opts={"timestamp": 10**12}).enqueue()
    work()
    result.refresh()
    assert (shop.calls, heard[1:]) == ([], [("finished", "note", "FAILED")])
    assert result.errors[0].traceback == "Expired: it was not started within 1 s."
