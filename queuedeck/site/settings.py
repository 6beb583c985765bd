"""Settings of the standalone site. docs/reference/command-line.md lists what can be changed."""

import os
from typing import Any

from queuedeck.site import config

QUEUEDECK = config.read_config()
QUEUEDECK_SITE = config.read_site(QUEUEDECK)
_data, _public, _private_redis = QUEUEDECK_SITE
_data.create()
if _private_redis:
    QUEUEDECK["REDIS_URL"] = _data.redis_url

SECRET_KEY = os.getenv("QUEUEDECK_SECRET_KEY") or _data.secret_key()
DATABASES = {"default": config.database(_data)}
TASKS = {"default": {"BACKEND": "queuedeck.tasks.RedisBackend", "QUEUES": []}}
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "queuedeck",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
# Sessions, users and messages load on first use, so a request with a token pays for none of them.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "queuedeck.site.middleware.Compress",
    "queuedeck.site.middleware.guard",
    "queuedeck.site.middleware.LimitsAndOutages",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
ROOT_URLCONF = "queuedeck.site.urls"
WSGI_APPLICATION = "queuedeck.site.wsgi.application"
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

LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "queuedeck:overview"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
CSRF_FAILURE_VIEW = "queuedeck.site.views.csrf_failure"
# Browsers share cookies between ports, so a demo would otherwise sign you out of the real site.
SESSION_COOKIE_NAME = f"queuedeck_session_{config.site_id(SECRET_KEY)}"

# On loopback, refusing other names keeps out pages that point their own name at 127.0.0.1.
ALLOWED_HOSTS = os.getenv("QUEUEDECK_ALLOWED_HOSTS", ".localhost,127.0.0.1,[::1]").split(",")
_path = ""
if _public:
    ALLOWED_HOSTS = ["*"]  # The Host header is replaced before Django sees it.
    _path = _public.path
    FORCE_SCRIPT_NAME = _path or None
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
    SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = _path or "/"

STATIC_URL = f"{_path}/static/"
STATIC_ROOT = _data.static
STORAGES = {
    "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"},
    "staticfiles": {"BACKEND": "queuedeck.site.assets.Storage"},
}
WHITENOISE_KEEP_ONLY_HASHED_FILES = True

DATA_UPLOAD_MAX_MEMORY_SIZE = config.request_bytes(QUEUEDECK)
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000  # A page of 1,000 ticked rows, with room to spare.

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "queuedeck.logs.PlainFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "ERROR"}},
}
