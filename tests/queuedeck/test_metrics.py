"""The figures by job name in /metrics, and the manual's rules, as promtool reads them."""

import json
import re
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from queuecore.model.attempt_stats import AttemptStats
from queuecore.ops.consume.workers import QueueLoad
from queuedeck.services.job_types.totals import with_more
from queuedeck.services.queries import job_types
from tests.queuecore.worker.helpers import publish_heartbeat
from tests.queuedeck.services.queries.attempts import count_attempts, work
from tests.support import find_program
from tests.test_docs import DOCS, blocks

AWKWARD = 'say "hi"\\\n{é}'
(RULES,) = (
    block.text for block in blocks(DOCS / "how-to" / "monitor.md") if "rules" in block.title
)


def promtool(*arguments, **options):
    command = [find_program("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def scrape(token_client, viewer):
    def scrape(user=viewer):
        count_attempts()
        return token_client(user).get("/metrics").content.decode()

    return scrape


def values(text, metric, *labels):
    samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
    return {
        tuple(sample.labels[label] for label in labels): sample.value
        for sample in samples
        if sample.name == metric
    }


def test_attempts_and_their_times_add_up_over_scrapes(scrape, queue, redis_url, make_user):
    for rounds in (1, 2):
        queue.add_bulk([{"name": AWKWARD, "data": {"failures": 1}, "attempts": 2}] * 3)
        work(redis_url, queue)
        text = scrape()
        assert values(text, "queuedeck_attempts_total", "queue", "name", "outcome") == {
            ("jobs", AWKWARD, "completed"): 3 * rounds,
            ("jobs", AWKWARD, "failed"): 0,
            ("jobs", AWKWARD, "retried"): 3 * rounds,
        }
        assert values(text, "queuedeck_run_seconds_bucket", "le")["1800.0",] == 6 * rounds
        assert values(text, "queuedeck_wait_seconds_count") == {(): 3 * rounds}
    # BullMQ's own name ends in _count, which promtool frowns on.
    promtool("check", "metrics", input=re.sub(r".*bullmq_job_count.*\n", "", text))
    assert "jobs" not in re.sub("#.*", "", scrape(make_user("viewer", queues=["mail"])))


def test_names_with_ids_make_a_bounded_number_of_series(scrape, deck, queue, redis_url):
    deck(MAX_METRIC_NAMES=3)
    for first in (0, 10):
        queue.add_bulk([{"name": f"order-{first + n}"} for n in range(10)] + [{"name": "real"}] * 2)
        work(redis_url, queue)
        counts = values(scrape(), "queuedeck_run_seconds_count", "name")
    assert len(counts) == 4 and (counts["real",], counts["other",]) == (4, 18)


def test_names_with_ids_make_way_for_a_real_one_and_no_counter_falls(
    scrape, deck, queue, redis_url
):
    deck(MAX_METRIC_NAMES=2)
    seen = []
    for names in (["id-1", "id-2"], ["real", "id-3"], ["real"], ["id-4"], ["real", "id-5"]):
        queue.add_bulk([{"name": name} for name in names])
        work(redis_url, queue)
        seen.append(values(scrape(), "queuedeck_run_seconds_count", "name"))
    assert [counts.get(("real",)) for counts in seen] == [None, None, 1, 1, 2]
    assert [counts.get(("other",)) for counts in seen] == [None, 2, 2, 3, 4]
    assert max(map(len, seen)) == 3


def test_a_busy_name_keeps_its_place_until_it_has_been_idle_for_two_days(deck, db):
    deck(MAX_METRIC_NAMES=1)
    totals = with_more("jobs", "{}", {"old": AttemptStats(completed=1000)}, 0)
    for hours, kept in ((47, "old"), (49, "new")):
        totals = with_more("jobs", totals, {"new": AttemptStats(completed=1)}, hours * 3600)
        assert list(json.loads(totals)) == [kept, "other"]


def test_a_scrape_has_a_bounded_number_of_names_in_all(scrape, queue, redis_url, monkeypatch):
    monkeypatch.setattr(job_types, "MAX_METRIC_NAMES_IN_ALL", 8)
    queue.add_bulk([{"name": f"task-{number}"} for number in range(20)])
    work(redis_url, queue)
    counts = values(scrape(), "queuedeck_run_seconds_count", "name")
    assert (len(counts), counts["other",]) == (7, 14)


def test_free_slots_keep_to_the_cap_of_the_process(scrape, queue):
    for name, cap in (("a", None), ("b", 4)):
        process = {"name": name, "host": "box", "uptime_ms": 1, "max_concurrency": cap}
        publish_heartbeat(queue, name, process, QueueLoad("jobs", 10, 3, 0, 0, [], []))
    assert values(scrape(), "queuedeck_slots", "state") == {("busy",): 6, ("free",): 8}


def test_the_rules_use_only_metrics_that_exist(scrape, queue, redis_url):
    queue.add("job")
    work(redis_url, queue)
    exported = set(re.findall(r"^\w+", scrape(), re.MULTILINE))
    used = set(re.findall(r"(?<![:\w])(?:queuedeck|bullmq)_\w+", RULES))
    assert len(used) > 8 and used <= exported


def series_of(queue, *, ready, paused, trouble):
    """Half an hour of one queue. With `trouble`, everything that can be wrong is."""
    bad, labels = int(trouble), f'queue="{queue}"'
    steady = {
        f'bullmq_job_count{{{labels},state="waiting"}}': 0,
        f'bullmq_job_count{{{labels},state="prioritized"}}': ready,
        f'bullmq_job_count{{{labels},state="delayed"}}': 5000,
        f'bullmq_job_count{{{labels},state="active"}}': 0 if paused else 2,
        f"queuedeck_queue_paused{{{labels}}}": int(paused),
        f"queuedeck_workers{{{labels}}}": int(not (trouble or paused)),
        f"queuedeck_oldest_job_age_seconds{{{labels}}}": 900 if trouble or paused else 1,
        f"queuedeck_expired_leases{{{labels}}}": bad,
        f"queuedeck_overdue_schedulers{{{labels}}}": int(trouble or paused),
        f"queuedeck_lost_schedulers{{{labels}}}": 0,
    }
    labels += ',name="send"'
    rising = {
        f'queuedeck_attempts_total{{{labels},outcome="completed"}}': 10,
        f'queuedeck_attempts_total{{{labels},outcome="retried"}}': 1 + 9 * bad,
        f'queuedeck_run_seconds_bucket{{{labels},le="300.0"}}': 10 - 5 * bad,
        f'queuedeck_run_seconds_bucket{{{labels},le="1800.0"}}': 10,
        f'queuedeck_run_seconds_bucket{{{labels},le="+Inf"}}': 10,
    }
    yield from ({"series": name, "values": f"{n}+0x30"} for name, n in steady.items())
    yield from ({"series": name, "values": f"0+{n}x30"} for name, n in rising.items())


def test_each_rule_fires_for_a_queue_in_trouble_and_for_no_other(tmp_path):
    alerts = re.findall(r"alert: (\w+)", RULES)
    firing = [
        f'{{alertname="{name}"}}'
        if name == "QueuedeckDown"
        else f'{{alertname="{name}",queue="bad"}}'
        for name in alerts
    ]
    demand = {"bad": 12, "well": 5, "paused": 0}
    expected = {
        'count by (alertname, queue) (ALERTS{alertstate="firing"})': dict.fromkeys(firing, 1),
        "queue:queuedeck_demand:sum + 0": {f'{{queue="{q}"}}': n for q, n in demand.items()},
    }
    case = {
        "interval": "1m",
        "input_series": [
            *series_of("bad", ready=10, paused=False, trouble=True),
            *series_of("well", ready=3, paused=False, trouble=False),
            *series_of("paused", ready=900, paused=True, trouble=False),
            {"series": 'queuedeck_redis_up{connection="eu"}', "values": "0+0x30"},
        ],
        "promql_expr_test": [
            {
                "expr": expression,
                "eval_time": "25m",
                "exp_samples": [{"labels": key, "value": n} for key, n in samples.items()],
            }
            for expression, samples in expected.items()
        ],
    }
    (tmp_path / "rules.yml").write_text(RULES)
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": ["rules.yml"], "tests": [case]}))
    promtool("check", "rules", "rules.yml", cwd=tmp_path)
    promtool("test", "rules", "test.yml", cwd=tmp_path)
