"""mypy passes a user's correct program, and finds each mistake that is planted in it."""

import subprocess
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

from tests.support import ROOT

PROGRAM = Path(__file__).with_name("program.py").read_text()
# The right text, and what takes its place.
MISTAKES = {
    "misspelt_option": ("attempts=3", "atempts=3"),
    "text_for_a_duration": ("delay=timedelta(seconds=10)", 'delay="10s"'),
    "unknown_priority": ('priority="high"', 'priority="urgent"'),
    "misspelt_option_in_bulk": ('"keep_logs": 5', '"keepLogs": 5'),
    "unknown_rule_of_a_child": ('"on_failure": "ignore"', '"on_failure": "skip"'),
    "job_id_of_a_scheduler": ('tz="Europe/Berlin"', 'job_id="refresh"'),
    "unknown_state": ('list_jobs("failed"', 'list_jobs("dead"'),
    "unknown_action": ('change_jobs("retry"', 'change_jobs("requeue"'),
    "unknown_count": ('counts()["waiting"]', 'counts()["queued"]'),
    "state_that_no_job_has": ('found.state == "completed"', 'found.state == "done"'),
    "unknown_field_of_a_result": ("status().paused", "status().is_paused"),
    "unknown_worker_command": ('one.id, "pause"', 'one.id, "kill"'),
    "missing_await": ('(await emails.add("welcome"', '(emails.add("welcome"'),
    "unknown_field_of_the_data": ("job.data.pages", "job.data.page_count"),
    "unknown_field_in_a_lambda": ("job.data.day.upper()", "job.data.month"),
    "list_without_batch": ('"events", batch=100', '"events"'),
    "unknown_isolation": ('isolation="process"', 'isolation="thread"'),
    "validator_of_another_type": ("validate=Report, timeout", "validate=int, timeout"),
    "unknown_backoff_of_a_task": ('"type": "exponential"', '"type": "linear"'),
    "wrong_argument_of_a_call": ("call(publish, today).", 'call(publish, "today").'),
    "missing_argument_of_a_call": ("call(publish, today, copies=n)", "call(publish, copies=n)"),
    "misspelt_option_of_a_call": ('job_id="render"', 'task_id="render"'),
    "text_for_an_exception": ("retry_on=[OSError]", 'retry_on=["OSError"]'),
    "misspelt_option_of_a_schedule": ('pattern="0 3', 'cron="0 3'),
    "misspelt_option_in_django": ("lifo=True", "last_in=True"),
}
# Only the signatures of our packages matter here, so their bodies and libraries are not read.
CONFIG = """
[mypy]
strict = True
no_site_packages = True
ignore_missing_imports = True
cache_dir = /dev/null
mypy_path = {root}:{tasks}
[mypy-queuecore.*,queuedeck.*,django_tasks.*]
ignore_errors = True
"""


def test_mypy_finds_every_mistake_and_nothing_else(tmp_path, tmp_path_factory):
    tasks = tmp_path_factory.mktemp("library")  # The one library whose types matter.
    (tasks / "django_tasks").symlink_to(Path(find_spec("django_tasks").origin).parent)
    (tmp_path / "mypy.ini").write_text(CONFIG.format(root=ROOT, tasks=tasks))
    (tmp_path / "correct.py").write_text(PROGRAM)
    planted = {}
    for name, (right, wrong) in MISTAKES.items():
        assert PROGRAM.count(right) == 1, name
        (tmp_path / f"{name}.py").write_text(PROGRAM.replace(right, wrong))
        planted[f"{name}.py"] = {PROGRAM.partition(right)[0].count("\n") + 1}

    mypy = [sys.executable, "-m", "mypy", "."]
    output = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True).stdout
    found = defaultdict(set)
    for line in output.splitlines():
        if ": error: " in line:
            file, number, _ = line.split(":", 2)
            found[file].add(int(number))
    assert found == planted, output
