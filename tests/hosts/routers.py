"""Routers in the style of Django's guide to multiple databases."""

from django.conf import settings


class Accounts:
    """Keeps users, and Django's apps that go with them, in a database of their own."""

    APPS = {"admin", "auth", "contenttypes", "sessions"}

    def db_for_read(self, model, **hints):
        return "accounts" if model._meta.app_label in self.APPS else None

    db_for_write = db_for_read

    def allow_relation(self, first, second, **hints):
        return True if {first._meta.app_label, second._meta.app_label} & self.APPS else None

    def allow_migrate(self, db, app_label, **hints):
        return db == "accounts" if app_label in self.APPS else None


class PrimaryAndReplica:
    """The tests' replica is as far behind as can be: it never gets a row."""

    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "primary"

    def allow_relation(self, first, second, **hints):
        return True


def databases(directory):
    """The DATABASES that these routers expect, as SQLite files."""
    options = settings.DATABASES["default"]["OPTIONS"]
    entries = {"default": {}}
    for alias in ("accounts", "primary", "replica"):
        name = str(directory / alias)
        entries[alias] = {"ENGINE": "django.db.backends.sqlite3", "NAME": name, "OPTIONS": options}
        entries[alias]["TEST"] = {"NAME": name, "DEPENDENCIES": []}
    return entries
