"""Include these anywhere: `path("jobs/", include("queuedeck.urls"))`."""

from importlib.util import find_spec

from django.contrib.auth.decorators import login_not_required
from django.urls import URLPattern, URLResolver, include, path

import queuedeck.urlnames  # noqa: F401  Registers the converter that the routes below use.
from queuedeck.audit import outside_transactions
from queuedeck.health import healthz
from queuedeck.metrics import metrics

app_name = "queuedeck"

urlpatterns: list[URLPattern | URLResolver] = [
    path("healthz", login_not_required(healthz), name="healthz"),
    path("metrics", login_not_required(metrics), name="metrics"),
]
if find_spec("queuedeck.api.urls"):
    urlpatterns.append(path("api/v1/", include("queuedeck.api.urls")))
if find_spec("queuedeck.dashboard.urls"):
    urlpatterns.append(path("", include("queuedeck.dashboard.urls")))
outside_transactions(urlpatterns)
