"""Alerts and their rules."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.actions import action_path, deletes, performs
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import Page, PageQuery, QueueQuery, ShortPageQuery, cut, page
from queuedeck.api.shapes import publish
from queuedeck.auth.access import Permission
from queuedeck.models.alerts import AlertRule
from queuedeck.services import fields
from queuedeck.services.actions.alerts import NewRuleSerializer, Trial, apply
from queuedeck.services.alerts import queries
from queuedeck.services.alerts.preview import RulePreview, preview_rule
from queuedeck.services.alerts.queries import AlertView, MessageView, RuleView
from queuedeck.services.serializers import validate

RULE = {"name": "Mail is backed up", "queue": "pay*", "when": "backlog", "above": 1000}
RULE |= {"for_ms": 300_000}
SILENCE = {"for_ms": 3_600_000}


publish(
    AlertView,
    "Alert",
    path=None,
    link_label=None,
    url=(str, lambda alert, links: links.member("alerts", alert.id)),
    console_url=(str, lambda alert, links: links.page(alert.path)),
)
publish(MessageView, "AlertMessage")
publish(RuleView, "AlertRule", url=(str, lambda rule, links: links.member("alert-rules", rule.id)))


class AlertQuery(QueueQuery, ShortPageQuery):
    status = fields.ChoiceField(choices=queries.STATUSES, default=None)


class AlertListView(ApiView):
    @operation("list_alerts", Page[AlertView], query=AlertQuery)
    def get(self, request: Request) -> Response:
        """List the alerts that are firing and those of the last 30 days, newest first."""
        return self.respond(page(self.links, queries.list_alerts(self.caller, **self.query)))


class AlertDetailView(ApiView):
    @operation("get_alert", AlertView)
    def get(self, request: Request, id: str) -> Response:
        """Read an alert, with what each channel has been told."""
        return self.respond(queries.get_alert(self.caller, id))


class RuleListView(ApiView):
    @operation("list_alert_rules", Page[RuleView], query=PageQuery)
    def get(self, request: Request) -> Response:
        """List the alert rules, oldest first."""
        rows = queries.list_rules(self.caller)
        return self.respond(cut(self.links, rows, lambda row: f"{row.id:020}", **self.query))

    post = performs("create_alert_rule", {201: RuleView}, example=RULE)


class RulePreviewView(ApiView):
    @operation(
        "preview_alert_rule",
        RulePreview,
        permission=Permission.ALERTS,
        body=[NewRuleSerializer],
        example=RULE,
    )
    def post(self, request: Request) -> Response:
        """See what a rule would do now, and would have done in the last day. Nothing is saved."""
        self.caller.require(Permission.ALERTS)
        rule = apply(self.caller, AlertRule(), validate(NewRuleSerializer, self.body))
        return self.respond(preview_rule(self.caller, rule))


class RuleDetailView(ApiView):
    @operation("get_alert_rule", RuleView)
    def get(self, request: Request, id: str) -> Response:
        """Read an alert rule."""
        return self.respond(queries.rule_view(self.caller, queries.open_rule(self.caller, id)))

    patch = performs("edit_alert_rule", RuleView, example={"for_ms": 600_000})
    delete = deletes("delete_alert_rule")


urlpatterns = [
    path("alerts", AlertListView.as_view(), name="alerts"),
    path("alerts/<qname:id>", AlertDetailView.as_view(), name="alert"),
    action_path("alerts/<qname:id>/silence", "silence_alert", AlertView, example=SILENCE),
    path("alert-rules", RuleListView.as_view(), name="alert_rules"),
    path("alert-rules/preview", RulePreviewView.as_view(), name="preview_alert_rule"),
    path("alert-rules/<qname:id>", RuleDetailView.as_view(), name="alert_rule"),
    action_path("alert-rules/<qname:id>/silence", "silence_alert_rule", RuleView, example=SILENCE),
    action_path("alert-rules/<qname:id>/test", "test_alert_rule", Trial),
]
