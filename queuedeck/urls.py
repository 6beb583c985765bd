"""Include these anywhere: `path("jobs/", include("queuedeck.urls"))`."""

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
    path("api/v1/", include("queuedeck.api.urls")),
    path("", include("queuedeck.dashboard.urls")),
]
outside_transactions(urlpatterns)
