"""chain, fan_out, then and on_failure: on a real worker, and the same under capture_jobs."""

import re
from contextlib import suppress
from decimal import Decimal
from importlib import import_module

import pytest
from django.db import transaction
from django.urls import reverse

from queuecore import InvalidInput, ops
from queuecore.ops.consume.claims import exchange
from queuecore.ops.manage import jobs as job_actions
from queuedeck.jobs import get_queue
from queuedeck.services.queries.job_detail import get_job
from queuedeck.tasks import call, cancel, chain, compat, enqueue_many, fan_out
from queuedeck.tasks.stages import FLOW_NAME
from queuedeck.testing import capture_jobs
from queuedeck.worker.building import build_worker, choose
from queuedeck.worker.declarations import find_handlers
from tests.support import wait_until
from tests.support.topologies import Cluster
from tests.support.tracing import Telemetry, trace_id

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


def test_a_large_fan_out_calls_back_once_with_every_result_in_order(t, run):
    result = fan_out(call(t.echo, n) for n in range(10_000)).then(call(t.keep)).enqueue()
    run()
    assert (t.ran, value(result)) == ([list(range(10_000))], None)


def test_secrets_of_its_calls_stay_hidden(t, work, caller):
    log_in = call(t.log_in, "ann", "hunter2-secret").options(unique=None)
    result = chain(log_in).on_failure(call(t.undo, 7)).enqueue()
    work()
    assert "hunter2" not in get_job(caller, "default", job_id(result)).data.text
    assert "is wrong" in t.ran[0][0] and "hunter2" not in t.ran[0][0]


def test_on_a_cluster_the_queues_of_a_flow_share_a_hash_tag(t, deck, settings):
    def across(*queues):
        price, times = t.price.using(queue_name=queues[0]), t.times.using(queue_name=queues[1])
        return chain(call(price, 100), call(times)).enqueue()

    queues = ["{shop}-a", "{shop}-b", "{other}"]
    settings.TASKS = {"default": {**settings.TASKS["default"], "QUEUES": queues}}
    with Cluster() as cluster:
        deck(REDIS_URL=cluster.url)
        with pytest.raises(InvalidInput, match="share one hash tag"):
            across("{shop}-a", "{other}")
        result = across("{shop}-a", "{shop}-b")
        build_worker(choose(find_handlers(), queues)).run(burst=True)
        assert value(result) == Decimal(2)


FAILING_SHAPES = {
    "first of a chain in a fan-out": lambda ok, bad: fan_out([chain(bad, ok)]),
    "middle of a chain in a fan-out": lambda ok, bad: fan_out([ok, chain(ok, bad, ok)]),
    "fan-out in a fan-out": lambda ok, bad: fan_out([fan_out([ok, bad]).then(ok), ok]),
    "callback of an inner fan-out": lambda ok, bad: fan_out([fan_out([ok]).then(bad)]),
    "first of two fan-outs": lambda ok, bad: chain(fan_out([ok, bad]), fan_out([ok, ok])),
    "only call of a fan-out": lambda ok, bad: fan_out([bad]),
}


@pytest.mark.parametrize("shape", FAILING_SHAPES)
def test_a_failure_anywhere_stops_the_flow_and_calls_on_failure_once(t, run, shape):
    t.broken.add(1)
    flow = FAILING_SHAPES[shape](call(t.headers), call(t.price, 1))
    result = flow.then(call(t.keep)).on_failure(call(t.undo, 7)).enqueue()
    run()
    result.refresh()
    assert (result.status, t.ran) == ("FAILED", [1, (f"{t.price.module_path}: No price for 1", 7)])


def test_a_fan_out_fills_a_bounded_queue_as_room_comes(t, work):
    get_queue("slow").set_max_size(5)
    echo = t.echo.using(queue_name="slow")
    result = chain(call(t.headers), fan_out(call(echo, value=n) for n in range(8))).enqueue()

    def has_ended():
        work()
        result.refresh()
        return result.is_finished

    wait_until(has_ended)
    assert value(result) == list(range(8))


def test_a_chain_stays_in_its_trace_and_a_large_fan_out_links_to_it(t, work, deck):
    deck(MIDDLEWARE=(telemetry := Telemetry(max_jobs_in_trace=10)).middleware)
    with telemetry.span("request") as request, transaction.atomic():
        chain(call(t.price, 1), call(t.times), fan_out([call(t.echo)] * 20)).enqueue()
    work()
    apart = [span for span in telemetry.spans("process") if trace_id(span) != trace_id(request)]
    assert len(apart) == len(set(map(trace_id, apart))) == 20
    assert {span.links[0].context.trace_id for span in apart} == {request.context.trace_id}


def test_the_picture_names_each_task_in_order_and_leads_to_the_failure(t, work, client, make_user):
    t.broken.add(300)
    prices = fan_out([call(t.price, 200), chain(call(t.price, 300), call(t.times))])
    result = chain(call(t.echo, 1), call(t.keep), prices).on_failure(call(t.undo, 7)).enqueue()
    work()
    client.force_login(make_user("viewer"))
    page = client.get(reverse("queuedeck:job", args=["default", job_id(result)])).text
    drawn = re.findall(r'<i class="dot"></i><a class="cut"[^>]*>([^<]*)', page)
    assert drawn == ["run_flow", "run_flow", "price", "echo", "keep", "price", "undo"]
    assert "3. price, run_flow (2)" in page
    assert "No price for 300" in page.partition('id="flow-failures"')[2].partition("</ul>")[0]


def mask_labels(queue, job_name):
    return ["label"] if job_name.endswith(".echo") else []


def test_what_only_a_call_s_own_job_masks_stays_hidden(t, work, caller, deck):
    deck(MASK=f"{__name__}.mask_labels")
    result = chain(call(t.echo, 1, label="for her eyes"), call(t.keep)).enqueue()
    work()
    assert t.ran == [1] and "eyes" not in get_job(caller, "default", job_id(result)).data.text


def test_calls_keep_their_own_queues_and_options(t, run):
    urgent = call(t.place.using(queue_name="slow", priority=5))
    result = chain(call(t.price, 300), fan_out([urgent, call(t.place).options(group="own")]))
    result = result.enqueue()
    run()
    assert value(result) == [["slow", 96, "tier-3"], ["default", 101, "own"]]


def test_a_backend_s_defaults_are_not_for_the_flow_s_own_job(t, work, settings):
    options = {"GROUP": "all", "UNIQUE": False, "EXPIRES": 60}
    settings.TASKS = {"default": {**settings.TASKS["default"], "OPTIONS": options}}
    get_queue("default").set_group_limits(ordered=True)
    result = chain(call(t.price, 100), call(t.times)).enqueue()
    work()
    assert value(result) == Decimal(2)


def test_flows_are_enqueued_in_bulk_and_can_be_unique(t, run):
    flows = [chain(call(t.price, n), call(t.times)).options(unique=True) for n in (100, 100, 200)]
    results = enqueue_many([*flows, call(t.price, 5)])
    run()
    assert list(map(value, results)) == [Decimal(2), Decimal(2), Decimal(4), Decimal("0.05")]
    assert sorted(t.ran) == [5, 100, 200]


def test_task_finished_has_the_flow_s_result_with_its_type(t, work):
    seen = []

    def note(task_result, **_):
        seen.append(task_result.return_value)

    compat.signals.task_finished.connect(note)
    fan_out([call(t.price, 150)]).enqueue()
    work()
    assert seen == [Decimal("1.5"), [Decimal("1.5")]]


def test_progress_counts_the_calls_of_later_stages(t, work):
    later = call(t.times).options(delay=60)
    result = chain(call(t.price, 1), later, call(t.times), call(t.times)).enqueue()
    work()
    assert get_queue("default").get_job(job_id(result)).progress == 25


def test_on_failure_names_the_task_that_failed_deep_inside(t, run):
    t.broken.update({1, 2})
    tolerated = call(t.price, 1).options(on_failure="ignore")
    inner = fan_out([tolerated, chain(call(t.price, 2), call(t.times))]).then(call(t.total))
    fan_out([inner, call(t.price, 3)]).then(call(t.total)).on_failure(call(t.undo, 7)).enqueue()
    run()
    assert t.ran[3:] == [(f"{t.price.module_path}: No price for 2", 7)]


@pytest.mark.parametrize("ending", ["killed", "expired", "stalled", "deleted"])
def test_on_failure_runs_once_for_an_ending_that_no_handler_saw(t, raw, ending):
    def serve(*queues):
        build_worker(choose(find_handlers(), queues), max_stalls=0).run(burst=True)

    doomed = call(t.die.using(queue_name="slow")) if ending == "killed" else None
    doomed = doomed or call(t.echo.using(queue_name="slow"), 1)
    doomed = doomed.options(job_id="doomed", expires=0.001 if ending == "expired" else None)
    flow = fan_out([call(t.echo, 2), doomed]).then(call(t.keep)).on_failure(call(t.undo, 7))
    result, slow = flow.enqueue(), get_queue("slow")
    serve("default")
    if ending == "stalled":
        ops.run(slow, exchange, [], 1, 60_000, "gone")
        raw.delete(f"{slow.prefix}:slow:doomed:lock")
    elif ending == "deleted":
        slow.remove_job("doomed")
    serve()
    result.refresh()
    [(error, _)] = t.ran
    assert result.status == "FAILED" and ending[:4] in error.lower()


def test_on_failure_runs_when_a_stage_cannot_be_added(t, run):
    flow = chain(call(t.echo, "no number"), call(t.place)).on_failure(call(t.undo, 7))
    result = flow.enqueue()
    run()
    result.refresh()
    [(error, _)] = t.ran
    assert result.status == "FAILED" and "'amount'" in error


def test_on_failure_runs_again_each_time_that_a_retried_flow_fails(t, work):
    t.broken.add(1)
    result = chain(call(t.price, 1)).on_failure(call(t.undo, 7)).enqueue()
    work()
    for _ in range(2):
        get_queue("default").retry_job(job_id(result))
        work()
    assert t.ran == [1, (f"{t.price.module_path}: No price for 1", 7)] * 3


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_cancel_takes_the_calls_that_are_added_while_it_looks(t, work, monkeypatch, has_begun):
    queue, apply_action = get_queue("default"), job_actions.apply_action
    first = call(t.echo, 1).options(job_id="first", delay=60 * has_begun)
    result = chain(first, call(t.keep).options(job_id="late", delay=60)).enqueue()

    def after_a_worker(*args):
        monkeypatch.setattr(job_actions, "apply_action", apply_action)
        if has_begun:
            queue.promote_job("first")
        work()
        return (yield from apply_action(*args))

    if has_begun:
        work()
    monkeypatch.setattr(job_actions, "apply_action", after_a_worker)
    assert cancel(result)
    assert queue.get_job_state("late") == "cancelled"
    queue.retry_job(job_id(result))
    queue.promote_job("late")
    work()
    assert (t.ran, queue.get_job_state(job_id(result))) == ([1], "completed")


def test_a_forged_flow_adds_nothing_but_tasks_on_their_own_queues(t, work):
    def forge(name, queue, **more):
        stages = [{"name": name, "queue": queue, "data": {}, "opts": {}, **more}]
        plan = {"stages": stages, "backend": "default"}
        return get_queue("default").add(FLOW_NAME, {"kwargs": plan}).id

    below = [{"name": "pay", "queue": "payouts"}]
    ids = [forge(t.headers.module_path, "payouts"), forge("pay", "payouts")]
    ids.append(forge(t.headers.module_path, "default", children=below))
    work()
    assert list(map(get_queue("default").get_job_state, ids)) == ["failed", "delayed", "failed"]
    assert not any(get_queue("payouts").counts().values())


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
        (lambda t: chain(*[call(t.price, 1)] * 1000), "at most 900 stages"),
        (lambda t: chain(call(t.price, 1)).options(countdown=5), "countdown"),
        (lambda t: chain(call(t.price, 1)).options(timeout=5), "is for each call"),
        (lambda t: chain(*[call(t.price, 1).options(job_id="a")] * 2), "used twice"),
        (lambda t: chain(call(t.price, 1).options(on_failure="fail_parent")), "only be 'ignore'"),
    ],
)
def test_a_wrong_flow_is_refused_before_anything_is_added(t, make, message):
    with pytest.raises(InvalidInput, match=message):
        make(t).enqueue()
    assert not any(get_queue("default").counts().values())
