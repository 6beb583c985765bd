"""What the database keeps: the audit log, bulk operations and tokens."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.dashboard.addresses import given, pager
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.notices import may_stop
from queuedeck.dashboard.responses import fragment, is_htmx, page
from queuedeck.models import AuditEntry
from queuedeck.models.operations import Operation
from queuedeck.services.actions import all_actions
from queuedeck.services.bulk.operations import get_operation, list_operations
from queuedeck.services.bulk.runner import describe
from queuedeck.services.forms.fields import MomentField
from queuedeck.services.queries.audit import INTERFACES, PAST, list_audit
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.tokens import list_tokens
from queuedeck.templatetags.queuedeck_links import action_label, link


def _choices(names: Iterable[str]) -> list[tuple[str, str]]:
    return [("", "Any"), *((name, action_label(name)) for name in names)]


class AuditFilter(forms.Form):
    use_required_attribute = False

    actor = forms.CharField(label="Who", required=False)
    user = forms.CharField(label="About user", required=False)
    action = forms.CharField(required=False, widget=forms.Select())
    queue = forms.CharField(required=False, strip=False)
    job_id = forms.CharField(label="Job id", required=False, strip=False)
    interface = forms.CharField(required=False, widget=forms.Select(choices=_choices(INTERFACES)))
    outcome = forms.ChoiceField(required=False, choices=_choices(AuditEntry.Outcome.values))
    after = MomentField(label="From", required=False, bound_field_class=forms.BoundField)
    before = MomentField(label="Until", required=False, bound_field_class=forms.BoundField)


@guarded()
def audit(request: HttpRequest, caller: Caller) -> HttpResponse:
    form = AuditFilter(request.GET)
    form.fields["action"].widget.choices = _choices(sorted({*all_actions(), *PAST}))
    listing: Listing[Any] = Listing([])
    if form.is_valid():
        listing = list_audit(caller, **form.cleaned_data, cursor=given(request, "cursor"))
    return page(
        request,
        caller,
        "pages/audit",
        title="Audit log",
        every=5,
        status=400 if form.errors else 200,
        form=form,
        entries=listing.items,
        linked_subjects=("job", "scheduler"),
        **pager(request, listing.next),
    )


@guarded()
def operations(request: HttpRequest, caller: Caller) -> HttpResponse:
    listing = list_operations(caller, cursor=given(request, "cursor"))
    return page(
        request,
        caller,
        "pages/operations",
        title="Bulk operations",
        operations=listing.items,
        **pager(request, listing.next),
    )


@guarded()
def operation(request: HttpRequest, caller: Caller, operation_id: int) -> HttpResponse:
    """The progress bar of one operation, which asks for itself until the end."""
    found = get_operation(caller, operation_id)
    if not is_htmx(request):
        return HttpResponseRedirect(f"{link('operations')}#o-{operation_id}")
    context = {"operation": found, "may_stop": may_stop(caller, found), "outcome": describe(found)}
    response = fragment(request, "parts/running", 200, **context)
    if found.status != Operation.Status.RUNNING:
        response["HX-Trigger"] = "queuedeck:refresh"
    return response


@guarded()
def tokens(request: HttpRequest, caller: Caller) -> HttpResponse:
    return page(
        request,
        caller,
        "pages/tokens",
        title="API tokens",
        every=0,
        tokens=list_tokens(caller).items,
        may_create=not get_config().read_only,
    )
