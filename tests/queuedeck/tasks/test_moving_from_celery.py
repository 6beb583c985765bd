"""Both forms of every pattern of docs/how-to/celery.md, in one project with real workers."""

import os
import sys

import pytest
from django.core.management import call_command

from tests.queuedeck.site.programs import Program, run
from tests.support import ROOT
from tests.support.redis_server import RedisServer
from tests.test_docs import DOCS, Block, blocks, for_this_django, is_module, save

PAGE = DOCS / "how-to/celery.md"
CELERY = ROOT / ".tools" / "celery"
SCRIPT = """
from uuid import uuid4
from orders.tasks import *
from tests.support import wait_until

def job_of(result):
    return get_queue(result.task.queue_name).get_job(result.id.partition(":")[2])

def ended(result):
    wait_until(lambda: result.refresh() or result.is_finished, timeout=60)
    return result

order = uuid4()
sent = [send_now(order), send_on_commit(order), *send_all([order] * 3)]
assert [wait_for(result) for result in sent] == [order] * 5
assert status_of(sent[0].id) == "SUCCESSFUL"

later, tomorrow = send_in_a_minute(order), send_first_thing_tomorrow(order)
assert (later.id, job_of(later).state) == ("mail:send-7", "delayed")
assert (job_of(tomorrow).state, job_of(tomorrow).priority) == ("delayed", 1)
assert revoke(later.id) and status_of(later.id) == "FAILED"

assert ended(charge.enqueue("blocked")).attempts == 1
foreign = charge.enqueue("foreign")
wait_until(lambda: job_of(foreign).note == "The bank is closed.", timeout=60)
flaky = ended(call(charge, "good").options(backoff=0).enqueue())
assert (flaky.status, flaky.attempts) == ("SUCCESSFUL", 3)

assert job_of(ended(export.enqueue(3))).progress == {"done": 3}
endless = ended(call(export, 10**9).options(timeout=0.5).enqueue())
assert job_of(endless).error.startswith("Timed out")

held = call(poll, "sport").options(delay=600).enqueue()
assert poll.enqueue("sport").id == held.id
assert {one.id for one in get_queue("default").all_job_schedulers()} == {"poll", "nightly"}

assert wait_for(chain(call(count, "abc"), call(double)).enqueue()) == 6
assert wait_for(count_texts(["a", "bc", "def"])) == 6

limit_mail()
assert get_queue("mail").get_global_rate_limit().max == 100

celery_id = str(uuid4())
assert forward(celery_id, str(order)).id == forward(celery_id, order).id
assert wait_for(forward(celery_id, order)) == order
"""


@pytest.fixture
def own_redis():
    """Celery's keys take no prefix, so the two share a server of their own."""
    with RedisServer() as server:
        yield server.url


def test_every_pattern_runs(tmp_path, own_redis):
    assert CELERY.exists(), "Celery is not installed. Run `make setup`."
    call_command("startproject", "config", str(tmp_path))
    (tmp_path / "orders").mkdir()
    replacing = {"redis://localhost:6379/0": own_redis, **for_this_django()}
    for module in filter(is_module, blocks(PAGE, replacing)):
        save(module, tmp_path)
    more = "INSTALLED_APPS += ['orders', 'queuedeck']"
    save(Block("python", "config/settings.py", more), tmp_path)
    (tmp_path / "orders/__init__.py").touch()
    (tmp_path / "patterns.py").write_text(SCRIPT)
    manage = sys.executable, "manage.py"
    where = {"cwd": tmp_path, "PYTHONPATH": ROOT, "PYTHONUNBUFFERED": 1}
    run(*manage, "migrate", **where)
    snippets = [block.text for block in blocks(PAGE) if block.language == "py"]
    celery_side = f"from {__package__}.celery_patterns import run_all; run_all({snippets!r})"
    with_celery = {**where, "PYTHONPATH": f"{CELERY}{os.pathsep}{ROOT}"}
    with (
        Program(*manage, "queuedeck_worker", **where) as worker,
        Program(*manage, "shell", "-c", celery_side, **with_celery) as celery,
    ):
        worker.wait_for("serves")
        run(*manage, "shell", "-c", "import patterns", **where)
        for printed in ("Reconnecting", "Working for acme", r"failed with \S+DoNotRetry"):
            worker.wait_for(printed)
        worker.wait_for("mail:send-7 failed with")
        celery.wait_for("^Every snippet ran")
