"""Uses the admin and a token as a queue-limited operator, and prints what happened."""

import json
import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.test import Client

from tests import settings as base
from tests.support import wait_until

settings.configure(
    **{name: getattr(base, name) for name in dir(base) if name.isupper()}
    | {
        # Queuedeck comes first, before the permissions that its groups need are made.
        "INSTALLED_APPS": ["queuedeck", *base.INSTALLED_APPS[:-1], __package__],
        "AUTH_USER_MODEL": "custom_host.Member",
        "MIGRATION_MODULES": dict.fromkeys(("admin", "auth", "contenttypes", "queuedeck")),
        "ROOT_URLCONF": f"{__package__}.urls",
        "MIDDLEWARE": [*base.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"],
        "DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        "QUEUEDECK": {
            "REDIS_URL": sys.argv[1],
            "PREFIX": sys.argv[2],
            "ADMIN_SITES": [f"{__package__}.site.site"],
        },
    }
)
django.setup()


def main():
    from queuedeck.auth.access import Caller
    from queuedeck.auth.roles import set_role
    from queuedeck.models import AuditEntry
    from queuedeck.services.actions import perform
    from tests.queuedeck.admin.custom_host.models import Member

    call_command("check")
    call_command("migrate", run_syncdb=True, verbosity=0)
    user = Member.objects.create(email="ops@example.com")
    set_role(user, "operator")
    user.queue_scopes.create(pattern="jobs")
    secret = perform(Caller.system(), "create_token", arguments={"user": user.email}).value.secret
    scraper = Client(headers={"Authorization": f"Bearer {secret}"})
    wait_until(lambda: scraper.get("/jobs/metrics").status_code == 200)  # After the first scan.
    metrics = scraper.get("/jobs/metrics").text

    client = Client()
    client.force_login(user)
    pause = {"action": "pause_queue", "_selected_action": "jobs", "confirm": "yes"}
    client.post("/office/queuedeck/queue/", pause)
    pages = ("queue", "job", "scheduler", "worker", "auditentry", "token")
    seen = {
        "statuses": [client.get(f"/office/queuedeck/{page}/?q=ops").status_code for page in pages],
        "actor": AuditEntry.objects.get(action="pause_queue").actor,
        "metrics": [name for name in ("jobs", "hidden") if f'queue="{name}"' in metrics],
        "health": Client().get("/jobs/healthz").status_code,
    }
    print(json.dumps(seen))


main()
