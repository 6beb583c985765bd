"""An operator who keeps the console open, and now and then acts over REST."""

import itertools

from tests.queuedeck.site.programs import Browser

PAGES = (
    *("", "jobs", "jobs?queue=default&state=failed&q=error:away", "failures", "waits", "outbox"),
    *("leases", "schedulers", "workers", "charts", "job-types", "memory", "alerts", "audit"),
    *("queues/default", "queues/tenants/groups", "queues/events/job-types/event", "metrics"),
    *("api/v1/queues", "api/v1/jobs", "admin/"),
)


class Visitor(Browser):
    def __init__(self, link, token):
        super().__init__()
        self._site = link.partition("login/")[0]
        self._bearer = {"Authorization": f"Bearer {token}"}
        self._steps = itertools.cycle([*PAGES, None])
        self.get(link).raise_for_status()
        rule = {"name": "Stranded", "when": "backlog", "above": 0, "queue": "unserved"}
        self._post("alert-rules", {**rule, "for_ms": 0})

    def step(self):
        """Returns the page's address and status."""
        if (page := next(self._steps)) is None:
            return self._act()
        return page, self.get(self._site + page, allow_redirects=False, timeout=60).status_code

    def _act(self):
        self._post("confirmations", {"action": "drain_queue", "queue": "unserved"})
        self._post("queues/events/jobs", {"name": "event", "data": 1})
        self._post("operations", {"action": "delete", "queue": "events", "state": "failed"})
        return "actions", 200

    def _post(self, route, body):
        url = f"{self._site}api/v1/{route}"
        answer = self.post(url, json=body, headers=self._bearer, timeout=60)
        assert answer.ok, answer.text
