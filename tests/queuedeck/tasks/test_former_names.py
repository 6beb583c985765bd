import re
import threading

import pytest
from django.urls import reverse

from queuedeck.jobs import get_queue
from queuedeck.services.queries import former_names, matching
from queuedeck.worker.building import build_worker, choose
from queuedeck.worker.declarations import find_handlers
from tests.support import wait_until

pytestmark = pytest.mark.django_db(transaction=True)
OLD = "billing.tasks.old_charge"


@pytest.fixture
def queue(typed, caller):
    worker = build_worker(choose(find_handlers(), ["default"]))
    (thread := threading.Thread(target=worker.run)).start()
    queue = get_queue("default")
    queue.add_bulk([{"name": name, "delay": 600} for name in (OLD, OLD, OLD, f"{OLD}s")])
    queue.cancel_job("1")
    wait_until(lambda: former_names.aliases_in(caller, "default"))
    yield queue
    worker.stop(grace=0)
    thread.join()


def test_the_console_counts_the_jobs_that_need_an_alias(queue, admin_client):
    def row():
        page = admin_client.get(link).text
        return re.sub(r"<[^>]*>|\s+", " ", page.partition('<tr id="n-')[2].partition("</tr>")[0])

    page = admin_client.get(reverse("queuedeck:queue", args=["default"])).text
    link = re.search(r'href="([^"]*former-names)"', page)[1]
    assert re.search(rf"{OLD} +\S+typed.charge +2 +1 +Still needed", row())
    queue.change_jobs("delete", ["1", "2", "3"])
    assert re.search(r" 0 +0 +Unused here", row())


def test_a_count_that_was_cut_short_says_so(queue, caller, monkeypatch):
    monkeypatch.setattr(former_names, "SCAN_SECONDS", 0)
    monkeypatch.setattr(matching, "SLICE_IDS", 1)
    (row,) = (one for one in former_names.list_former_names(caller, "default") if one.name == OLD)
    assert not row.complete
