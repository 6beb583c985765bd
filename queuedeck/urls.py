"""Include these anywhere: `path("jobs/", include("queuedeck.urls"))`."""

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.urls import URLPattern, URLResolver, include, path

import queuedeck.urlnames  # noqa: F401  Registers the converter that the routes below use.
from queuedeck.health import healthz
from queuedeck.metrics import metrics
from queuedeck.services.audit import outside_transactions
from queuedeck.site.joining import join
from queuedeck.site.views import Login, sign_out

app_name = "queuedeck"

urlpatterns: list[URLPattern | URLResolver] = [
    path("healthz", login_not_required(healthz), name="healthz"),
    path("metrics", login_not_required(metrics), name="metrics"),
    path("sign-out", sign_out, name="sign_out"),
    path("join/<str:secret>", join, name="join"),
    path("api/v1/", include("queuedeck.api.urls")),
    path("", include("queuedeck.dashboard.urls")),
]
# Only on request: beside a project's single sign-on or second factor, it would be a way round.
if settings.LOGIN_URL == "queuedeck:sign_in":
    urlpatterns.append(path("sign-in", Login.as_view(), name="sign_in"))
outside_transactions(urlpatterns)
