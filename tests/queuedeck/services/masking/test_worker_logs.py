import logging
import subprocess
import sys

import pytest

from queuecore import Worker
from queuecore.worker import JsonFormatter
from queuedeck.logs import PlainFormatter
from tests.support import ROOT

DATA = {"api_key": "kq83-hd72-ppl1", "iban": "DE02120300000000202051"}


def refuse(job):
    try:
        raise KeyError(job.data["api_key"])
    except KeyError as error:
        raise ValueError(f"refused {job.data['api_key']} for {job.data['iban']}") from error


@pytest.fixture
def failure(redis_url, prefix, queue, caplog):
    def run():
        worker = Worker(redis_url, prefix=prefix)
        worker.register("jobs", refuse)
        job = queue.add("pay", DATA)
        worker.run(burst=True)
        assert DATA["api_key"] in queue.get_job(job.id).error  # What is stored stays exact.
        [record] = [r for r in caplog.records if getattr(r, "action", "") == "job_failed"]
        return record

    return run


def test_a_failure_is_logged_without_the_jobs_secrets(failure):
    record = failure()
    own = logging.Formatter()
    texts = [one.format(record) for one in (own, JsonFormatter(), PlainFormatter())]
    assert all("KeyError: '[masked]'" in text for text in texts)
    for text in (*texts, own.formatException(record.exc_info)):
        assert "ValueError: refused [masked] for DE02" in text
        assert "in refuse" in text
        assert DATA["api_key"] not in text
    assert DATA["api_key"] not in repr(vars(record))


@pytest.mark.parametrize(
    "rules",
    [
        {"SECRET_KEYS": ["iban"]},
        {"MASK": lambda queue, name: ["iban"] * ((queue, name) == ("jobs", "pay"))},
        {"MASK": lambda queue, name: ["iban"] * (queue == "eu:jobs")},
    ],
)
def test_the_projects_rules_apply(failure, settings, rules):
    settings.QUEUEDECK = {"CONNECTIONS": {"eu": {"PREFIX": "eu"}}, **rules}
    assert "refused [masked] for [masked]" in failure().getMessage()


def test_a_broken_hook_costs_only_the_text_of_the_line(failure, settings):
    settings.QUEUEDECK = {"MASK": lambda queue, name: 1 / 0}
    text = logging.Formatter().format(failure())
    assert "withheld" in text
    assert "ZeroDivisionError" in text


def test_a_worker_without_django_masks_too(redis_url, prefix, queue):
    queue.add("pay", DATA)
    program = f"""
import sys, queuecore
worker = queuecore.Worker({redis_url!r}, prefix={prefix!r})
worker.register("jobs", lambda job: int(job.data["api_key"]))
worker.run(burst=True)
assert "django" not in sys.modules
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0
    assert "with base 10: '[masked]'" in ran.stderr
    assert DATA["api_key"] not in ran.stderr
