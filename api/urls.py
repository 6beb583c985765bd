"""Every path, under its heading in the docs, and a JSON 404 for any other."""

from itertools import chain

from django.urls import re_path

from queuedeck.api.views import (
    account,
    adding,
    alerts,
    commands,
    confirmations,
    description,
    figures,
    groups,
    insight,
    jobs,
    operations,
    outbox,
    queues,
    schedulers,
    team,
    transfer,
    workers,
    workflows,
)

SECTIONS = {
    "Queues": queues.urlpatterns,
    "Queue settings": queues.settings_urlpatterns,
    "Groups": groups.urlpatterns,
    "Jobs": jobs.urlpatterns,
    "Workflows": workflows.urlpatterns,
    "Adding jobs": adding.urlpatterns,
    "Outbox": outbox.urlpatterns,
    "Bulk operations": operations.urlpatterns,
    "Confirmations": confirmations.urlpatterns,
    "Schedulers": schedulers.urlpatterns,
    "Workers": workers.urlpatterns,
    "Insight": [*insight.urlpatterns, *figures.urlpatterns],
    "Alerts": alerts.urlpatterns,
    "Export and import": transfer.urlpatterns,
    "Commands": commands.urlpatterns,
    "Access": account.urlpatterns,
    "Team": team.urlpatterns,
}
SECTIONS["Description"] = description.urlpatterns(SECTIONS)

app_name = "api"
urlpatterns = [*chain(*SECTIONS.values()), re_path("", description.NoRouteView.as_view())]
