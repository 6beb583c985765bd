"""Every route. Importing a module here declares its routes, in the order that the docs show."""

from importlib import import_module

from queuedeck.api.routing import ROUTES

for _name in (
    *("queues", "jobs", "adding", "operations", "confirmations", "schedulers", "workers"),
    *("insight", "transfer", "commands", "account", "description"),
):
    import_module(f"{__name__}.{_name}")

__all__ = ["ROUTES"]
