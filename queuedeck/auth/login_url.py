"""Where someone who is not signed in is sent."""

from django.conf import global_settings, settings
from django.shortcuts import resolve_url
from django.urls import NoReverseMatch, Resolver404, get_script_prefix, resolve, reverse


def login_url() -> str:
    """LOGIN_URL, or the admin's form in a project that left LOGIN_URL pointing at nothing."""
    url = resolve_url(settings.LOGIN_URL)
    try:
        if settings.LOGIN_URL == global_settings.LOGIN_URL:
            resolve("/" + url.removeprefix(get_script_prefix()).lstrip("/"))
    except Resolver404:
        try:
            return reverse("admin:login")
        except NoReverseMatch:
            pass
    return url
