"""What SQL holds: tokens, scopes, the audit log and the like. Never jobs."""

from importlib import import_module
from pkgutil import iter_modules

from queuedeck.models.audit import AuditedJob, AuditEntry
from queuedeck.models.scopes import QueueScope
from queuedeck.models.tokens import Token

__all__ = ["AuditEntry", "AuditedJob", "QueueScope", "Token"]

# Django finds a model only once its module is imported.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
