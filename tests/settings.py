"""A small host project for the tests."""

import json
import os
import tempfile
from importlib import import_module
from pathlib import Path

SECRET_KEY = "only-for-tests"
ALLOWED_HOSTS = ["testserver", "localhost", "127.0.0.1"]
ROOT_URLCONF = "tests.urls"
STATIC_URL = "/static/"
USE_TZ = True
TIME_ZONE = "UTC"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "queuedeck",
]

MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

# The test database is a file, so that the live server's threads each get their own connection.
SCRATCH = Path(tempfile.gettempdir()) / f"queuedeck-test-{os.getpid()}"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": f"{SCRATCH}.sqlite3",
        "TEST": {"NAME": f"{SCRATCH}.sqlite3"},
        "OPTIONS": {
            "timeout": 30,
            "transaction_mode": "IMMEDIATE",
            "init_command": "PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY",
        },
    }
}

# Nothing listens here: a test that forgets the `deck` fixture cannot reach a real Redis.
QUEUEDECK = {"REDIS_URL": f"unix://{SCRATCH}.sock", "REDIS_RETRY_FOR": 0}
QUEUEDECK["PERSISTENCE_WARNING"] = False  # The tests' Redis keeps nothing.

# What differs in other runs. See tests/hosts/test_matrix.py.
globals().update(json.loads(os.getenv("TEST_SETTINGS", "{}")))
if "mysql" in DATABASES["default"].get("ENGINE", ""):
    import_module("pymysql").install_as_MySQLdb()  # Unlike mysqlclient, it needs no compiler.
