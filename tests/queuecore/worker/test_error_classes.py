import json
import traceback

import pytest

from queuecore.model import error_classes
from tests.support import wait_until


def quoting(job):
    try:
        {}["x"]
    except KeyError:
        quoted = traceback.format_exc()
    raise (RuntimeError if job.attempt > 1 else OSError)(f"The remote side said:\n{quoted}")


@pytest.mark.parametrize("options", [{}, {"stack_trace_limit": 0}])
def test_the_class_of_the_exception_is_stored(worker, queue, options):
    worker.register("jobs", quoting)
    job = queue.add("job", attempts=2, **options)
    worker.run(burst=True)
    assert queue.get_job(job.id).error_class == "builtins.RuntimeError"


def test_each_kept_trace_has_its_class(worker, queue):
    worker.register("jobs", quoting)
    queue.add("job", attempts=2)
    queue.add("job", attempts=3, stack_trace_limit=1)
    worker.run(burst=True)
    both, trimmed = queue.get_job("1"), queue.get_job("2")
    classes = [error_classes.find(both.fields, trace) for trace in both.traces]
    assert classes == ["builtins.OSError", "builtins.RuntimeError"]
    assert len(json.loads(trimmed.fields[error_classes.FIELD])) == 1


def test_a_later_failure_on_node_does_not_inherit_the_class(worker, queue, node):
    worker.register("jobs", quoting)
    queue.add("job", {"error": "no"})
    worker.run(burst=True)
    queue.retry_job("1")
    node.queue("jobs").worker("fail")
    job = wait_until(lambda: (job := queue.get_job("1")).state == "failed" and job)
    assert (job.error, job.error_class) == ("no", None)
