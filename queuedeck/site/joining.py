"""The page behind an invitation's link. Opening it uses nothing up, since link previews do that."""

from typing import Any

from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import SetPasswordForm
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from queuecore.errors import QueueError
from queuedeck.auth.access import Caller, Permission
from queuedeck.auth.login_url import login_url
from queuedeck.error_pages import error_page
from queuedeck.errors import http_status
from queuedeck.services.team import accounts, invitations


@login_not_required
@never_cache
@xframe_options_deny
@sensitive_post_parameters()
@csrf_protect
@require_http_methods(["GET", "HEAD", "POST"])
def join(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        return _join(request, secret)
    except QueueError as error:
        return error_page(http_status(error), "This invitation cannot be used", str(error))


def _join(request: HttpRequest, secret: str) -> HttpResponse:
    invitation, is_post = invitations.find(secret), request.method == "POST"
    caller = Caller.of(request, "dashboard")
    context: dict[str, Any] = {"invitation": invitation, "caller": caller}
    if caller.is_authenticated:
        # It would replace a member's role, perhaps that of its sender who only tried the link.
        context["is_member"] = caller.may(Permission.VIEW)
        if is_post and not context["is_member"]:
            invitations.accept(invitation, request.user)
            return redirect("queuedeck:overview")
    elif accounts.invitations_make_accounts() and not accounts.is_taken(invitation.name):
        user = accounts.new_user(invitation.name)
        form = context["form"] = SetPasswordForm(user, request.POST if is_post else None)
        if form.is_valid():
            invitations.accept(invitation, form.save(commit=False))
            auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
            return redirect("queuedeck:overview")
    elif accounts.uses_provider():
        context["sign_in"] = f"{reverse('oidc_start')}?invitation={secret}"
    else:
        context["sign_in"] = redirect_to_login(request.path, login_url())["Location"]
    return render(request, "queuedeck/site/join.html", context)
