"""For trying things out on your own machine only: the key is public and DEBUG is on."""

import os
from pathlib import Path

SECRET_KEY = "only-an-example"
DEBUG = True

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "queuedeck",
    "orders",
]

QUEUEDECK = {
    "REDIS_URL": os.environ.get("QUEUEDECK_REDIS_URL", "redis://localhost:6379/0"),
    "MIDDLEWARE": ["orders.request_ids.ForJobs"],
}
TASKS = {"default": {"BACKEND": "queuedeck.tasks.RedisBackend"}}
LOGIN_URL = "queuedeck:sign_in"

if "OTEL_SERVICE_NAME" in os.environ:
    QUEUEDECK["MIDDLEWARE"].insert(0, "queuecore.otel.Tracing")
if "SENTRY_DSN" in os.environ:
    import sentry_sdk

    sentry_sdk.init()  # Workers need nothing more.

# The rest is as in any Django project.
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"request_id": {"()": "orders.request_ids.LogFilter"}},
    "formatters": {"plain": {"format": "%(levelname)s [%(request_id)s] %(message)s"}},
    "handlers": {
        "console": {
            "class": "logging.StreamHandler",
            "filters": ["request_id"],
            "formatter": "plain",
        }
    },
    "root": {"handlers": ["console"]},
    "loggers": {"orders": {"level": "INFO"}, "queuecore": {"level": "INFO"}},
}
MIDDLEWARE = [
    "orders.request_ids.for_requests",
    "django.middleware.security.SecurityMiddleware",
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
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": Path(__file__).parent.parent / "db.sqlite3",
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "config.urls"
STATIC_URL = "static/"
