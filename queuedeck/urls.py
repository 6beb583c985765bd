"""Include these anywhere: `path("jobs/", include("queuedeck.urls"))`."""

from importlib.util import find_spec

from django.urls import URLPattern, URLResolver, include, path

import queuedeck.urlnames  # noqa: F401  Registers the converter that the routes below use.

app_name = "queuedeck"

urlpatterns: list[URLPattern | URLResolver] = []
if find_spec("queuedeck.api.urls"):
    urlpatterns.append(path("api/v1/", include("queuedeck.api.urls")))
if find_spec("queuedeck.dashboard.urls"):
    urlpatterns.append(path("", include("queuedeck.dashboard.urls")))
