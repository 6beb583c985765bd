import logging
from contextlib import suppress
from typing import Any

from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate

from queuecore.model.masking.logs import set_log_rules
from queuecore.worker import mask_secrets, set_step_check
from queuedeck.hidden_urls import hide_urls
from queuedeck.logs import TASK_LOGGERS


class QueuedeckConfig(AppConfig):
    name = "queuedeck"
    verbose_name = "Queuedeck"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import queuedeck.checks  # noqa: F401  Registers the system checks.
        from queuedeck.enqueue.databases import create_table
        from queuedeck.services.access_log import signals
        from queuedeck.services.masking.project import rules_for_logs
        from queuedeck.tasks import immediate
        from queuedeck.worker.transactions import refuse_step_in_transaction

        hide_urls()
        set_log_rules(rules_for_logs)
        set_step_check(refuse_step_in_transaction)
        for name in TASK_LOGGERS:  # They log a failed task's exception.
            logging.getLogger(name).addFilter(mask_secrets)
        signals.connect(self)
        immediate.connect()
        post_migrate.connect(create_table, sender=self)
        post_migrate.connect(_create_default_rules, sender=self)


def _create_default_rules(using: str, apps: Any = apps, **_: Any) -> None:
    from queuedeck.services.alerts.rules import create_default_rules
    from queuedeck.sql import database_alias

    with suppress(LookupError):  # Migrated only in part.
        apps.get_model("queuedeck", "AlertRule")
        if using == database_alias():
            create_default_rules()
