"""A step's name counts as its result's key."""

import json

import pytest

from queuecore import Worker
from queuedeck.services.queries.job_detail import get_job

pytestmark = pytest.mark.django_db
KEY, CODE = "k-90210-top", "c-31337-low"


def test_any_part_of_a_name_with_slashes_can_mask_its_result(caller, queue, redis_url, prefix):
    def order(job):
        job.step("token/v2", str, KEY)
        job.step("login", job.step, "password", str, CODE)
        job.step("GET /orders/7", dict, total=5)

    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", order)
    job = queue.add("order")
    worker.run(burst=True)
    results = [json.loads(step.result.text) for step in get_job(caller, "jobs", job.id).steps]
    assert results == ["[masked]"] * 3 + [{"total": 5}]
