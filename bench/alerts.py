"""What a check of the alert rules costs, and the pages, with 500 queues that are all in trouble."""

import json
import time
from datetime import UTC, datetime

from bench.report import Row
from bench.web import serve
from tests.queuedeck.site.programs import QUEUEDECK, run
from tests.support import ROOT, wait_until

RULE = {"name": "Backlog", "when": "backlog", "above": 0}
PAGES = {
    "Overview": "/",
    "Alerts": "/alerts",
    "One alert": "/alerts/{alert}",
    "Rules": "/alert-rules",
    "A rule's form, with its preview": "/actions/edit_alert_rule/~/{rule}",
    "Team": "/team",
}


def in_the_site(checks):
    """Fills in a team and a day of charts, and prints the CPU time of each check in ms."""
    from django.contrib.auth.models import User

    from queuedeck.auth.access import Caller
    from queuedeck.models.samples import Sample
    from queuedeck.services.alerts import causes, checking
    from queuedeck.services.alerts.snapshot import Snapshot
    from queuedeck.services.charts.points import PERIODS
    from queuedeck.services.known_queues import queue_names

    User.objects.bulk_create(User(username=f"member-{number}") for number in range(200))
    samples = (
        Sample(queue=name, step=period.step, start=start, backlog=10)
        for period in PERIODS.values()
        for start in period.starts(int(time.time()) * 1000)
        for name in queue_names()
    )
    Sample.objects.bulk_create(samples, ignore_conflicts=True)
    read_until, spent = causes.read_so_far(), []
    for _ in range(checks + 12):  # The first ones read the failures that are already there.
        began = time.thread_time()
        checking.check(Snapshot(Caller.system(), datetime.now(UTC)), read_until)
        spent.append((time.thread_time() - began) * 1000)
    print(json.dumps(spent[-checks:]))


def measure(stage, runs, size):
    stage.clear()
    queues = [f"queue-{number:03}" for number in range(size(500))]
    for name in queues:
        stage.fill(10, "failed", stage.connection.queue(name))
        stage.fill(10, queue=stage.connection.queue(name))
    with serve(stage, len(queues)) as site:
        rule = site.api("/alert-rules", RULE)["id"]
        wait_until(lambda: site.api("/alerts")["results"], 60, interval=0.2)
        code = f"from bench.alerts import in_the_site; in_the_site({runs})"
        done = run(
            *QUEUEDECK,
            "shell",
            "-c",
            code,
            "--data-dir",
            site.data,
            cwd=ROOT,
            QUEUEDECK_REDIS_URL=stage.server.url,
        )
        rows = [Row(f"One check of {len(queues)} queues, made every 5 s", "ms of CPU")]
        for spent in json.loads(done.stdout.splitlines()[-1]):
            rows[-1].add("ours", spent)
        site.reconnect()
        newest = site.api("/alerts")["results"][0]["id"]
        for title, path in PAGES.items():
            rows.append(Row(f"{title}, with {len(queues)} queues", "ms", most=100))
            for _ in range(runs):
                rows[-1].add("ours", site.median_ms(path.format(rule=rule, alert=newest), 9))
    return rows
