"""chain, fan_out, then and on_failure: on a real worker, and the same under capture_jobs."""

from contextlib import suppress
from decimal import Decimal
from importlib import import_module

import pytest
from django.db import transaction

from queuecore import InvalidInput
from queuedeck.jobs import get_queue
from queuedeck.services.queries.job_detail import get_job
from queuedeck.tasks import call, cancel, chain, fan_out
from queuedeck.testing import capture_jobs

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def t(shop):
    module = import_module("tests.queuedeck.tasks.shop.stages")
    module.ran.clear()
    module.broken.clear()
    return module


@pytest.fixture(params=["worker", "captured"])
def run(request, t, work):
    if request.param == "worker":
        yield work
    else:
        with capture_jobs() as jobs:
            yield lambda: jobs.run(within=0, raise_errors=False)


def value(result):
    result.refresh()
    return result.return_value


def job_id(result):
    return result.id.partition(":")[2]


def test_each_call_gets_the_last_result_first_and_with_its_type(t, run):
    result = chain(call(t.price, 150), call(t.times), call(t.times, 10)).enqueue()
    run()
    assert value(result) == Decimal("30.0")


def test_flows_nest_both_ways(t, run):
    rows = fan_out(chain(call(t.price, n), call(t.times)) for n in (100, 300, 200))
    guarded = fan_out([call(t.times, 3), call(t.times, 5)]).on_failure(call(t.undo, 7))
    nested, ordered = chain(rows.then(call(t.total)), guarded).enqueue(), rows.enqueue()
    empty = fan_out([]).then(call(t.total)).enqueue()
    run()
    assert (value(nested), value(empty)) == ([Decimal(36), Decimal(60)], 0)
    assert value(ordered) == [Decimal(2), Decimal(6), Decimal(4)]


def test_on_failure_runs_once_after_all_have_ended_and_the_flow_fails(t, run):
    t.broken.update({1, 2})
    flow = fan_out(call(t.price, n) for n in range(4)).then(call(t.total))
    result = flow.on_failure(call(t.undo, 7)).enqueue()
    run()
    result.refresh()
    assert result.status == "FAILED"
    assert t.ran[4:] == [(f"{t.price.module_path}: No price for 1 (1 more failed)", 7)]


def test_on_failure_runs_for_a_cancelled_call_but_not_for_a_cancelled_flow(t, run):
    def flow(name):
        later = call(t.price, 1).options(delay=60, job_id=name)
        return chain(fan_out([chain(later, call(t.times))])).on_failure(call(t.undo, len(name)))

    flow("one").enqueue()
    whole = flow("whole").enqueue()
    run()
    queue = get_queue("default")
    queue.cancel_job("one")
    assert cancel(whole)
    run()
    assert [order for _, order in t.ran] == [3]
    assert (queue.get_job_state("whole"), queue.counts()["waiting-children"]) == ("cancelled", 0)


def test_a_flow_exists_only_if_its_transaction_commits(t, run):
    with suppress(KeyError), transaction.atomic():
        chain(call(t.price, 1)).enqueue()
        raise KeyError
    with transaction.atomic():
        result = chain(call(t.price, 2), call(t.headers)).options(headers={"a": "b"}).enqueue()
    run()
    assert (t.ran, value(result)) == ([2], {"a": "b"})


def test_a_retry_goes_on_from_what_failed(t, work):
    t.broken.add(200)
    inner = chain(call(t.price, 200), call(t.times))
    flow = fan_out([call(t.price, 100), inner]).then(call(t.total)).on_failure(call(t.undo, 7))
    result = flow.enqueue()
    work()
    t.broken.clear()
    t.ran.clear()
    get_queue("default").retry_job(job_id(result))
    work()
    assert (t.ran, value(result)) == ([200, "total"], Decimal(5))


def test_a_large_fan_out_calls_back_once_with_every_result(t, work):
    result = fan_out(call(t.price, n) for n in range(2500)).then(call(t.total)).enqueue()
    work()
    assert (value(result), t.ran.count("total")) == (Decimal(sum(range(2500))) / 100, 1)


def test_secrets_of_its_calls_stay_hidden(t, work, caller):
    log_in = call(t.log_in, "ann", "hunter2-secret").options(unique=None)
    result = chain(log_in).on_failure(call(t.undo, 7)).enqueue()
    work()
    assert "hunter2" not in get_job(caller, "default", job_id(result)).data.text
    assert "is wrong" in t.ran[0][0] and "hunter2" not in t.ran[0][0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda t: chain(), "at least one"),
        (lambda t: chain(t.price), "takes what call"),
        (lambda t: fan_out(call(t.price, 1)), "a list of calls"),
        (lambda t: chain(call(t.price)), "missing a required argument"),
        (lambda t: chain(call(t.price, 1), call(t.undo)), "'order'"),
        (lambda t: chain(call(t.price, 1), call(t.times, object())), "cannot be stored"),
        (lambda t: chain(call(t.log_in, "a", "b")), "unique=None"),
        (lambda t: chain(*[call(t.price, 1)] * 1000), "at most 999 stages"),
        (lambda t: chain(call(t.price, 1)).options(countdown=5), "countdown"),
    ],
)
def test_a_wrong_flow_is_refused_before_anything_is_added(t, make, message):
    with pytest.raises(InvalidInput, match=message):
        make(t).enqueue()
    assert not any(get_queue("default").counts().values())
