"""A database router for projects that keep their users in a database of their own."""

from typing import Any

from django.contrib.auth import get_user_model
from django.db import router

from queuedeck.sql import database_alias


class WithUsers:
    """Keeps Queuedeck's tables beside the users that they refer to. List it first.

    The outbox is left to the project's routers, since it belongs beside the project's own data.
    """

    def db_for_write(self, model: Any, **hints: Any) -> str | None:
        return database_alias() if _follows(model._meta.app_label, model._meta.model_name) else None

    db_for_read = db_for_write

    def allow_migrate(
        self, db: str, app_label: str, model_name: str | None = None, **hints: Any
    ) -> bool | None:
        if _follows(app_label, model_name):
            return router.allow_migrate_model(db, get_user_model())
        return None


def _follows(app_label: str, model_name: str | None) -> bool:
    return app_label == "queuedeck" and model_name != "outboxentry"
