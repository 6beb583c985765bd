from django.apps import AppConfig
from django.db.models.signals import post_migrate

from queuedeck.conf import hide_urls


class QueuedeckConfig(AppConfig):
    name = "queuedeck"
    verbose_name = "Queuedeck"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import queuedeck.checks  # noqa: F401  Registers the system checks.
        from queuedeck.roles import create_groups

        hide_urls()
        post_migrate.connect(create_groups, sender=self)
