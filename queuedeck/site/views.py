"""Signing in and out, and the error pages."""

import time
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.core.exceptions import DisallowedHost, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render, resolve_url
from django.templatetags.static import static
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_GET, require_http_methods

from queuedeck.auth.access import Caller
from queuedeck.error_pages import error_page
from queuedeck.services import audit
from queuedeck.services.team.accounts import signs_in_by_provider, uses_provider
from queuedeck.site import links, throttle
from queuedeck.sql import atomic

THROTTLED = (
    f"Too many failed sign-ins. Try again in {throttle.WINDOW.seconds // 60} minutes, "
    "or use a login link."
)
SPENT_LINK = "That link has been used or has expired."
# In the session. A login link proves as much as the old password does, but only for a while.
RESET_UNTIL = "queuedeck_reset_until"
RESET_SECONDS = 3600
BEHIND_PROXY = "If the site is behind a proxy, start it with --public-url."


class LoginForm(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        attempt = throttle.Attempt(self.request, self.cleaned_data["username"])
        if not attempt.begin():
            raise ValidationError(THROTTLED, code="throttled")
        cleaned = super().clean()
        attempt.succeeded()
        return cleaned


class Login(auth_views.LoginView):
    template_name = "queuedeck/site/login.html"
    form_class = LoginForm
    next_page = "queuedeck:overview"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(
            notice=SPENT_LINK if "spent" in self.request.GET else "",
            has_provider=uses_provider(),
            has_links=settings.ROOT_URLCONF == "queuedeck.site.urls",
            **context,
        )

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        throttle.remember_browser(response, form.get_user().get_username())
        return response

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error("__all__", "throttled"):
            response.status_code = 429
            response["Retry-After"] = throttle.WINDOW.seconds
        return response


class AdminLogin(Login):
    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """The admin also sends here those who are signed in, but are not staff."""
        if request.user.is_authenticated and not request.user.is_staff:
            message = (
                f"You are signed in as {request.user.get_username()}, who is not staff. "
                "The console does not need that."
            )
            return account_page(request, "The admin is for staff", message, 403)
        return super().get(request, *args, **kwargs)


@login_not_required
@never_cache
@csrf_protect
@require_http_methods(["GET", "HEAD", "POST"])
def sign_out(request: HttpRequest) -> HttpResponse:
    """For a project with no `logout` of its own. The admin's serves only staff."""
    if request.method == "POST":
        auth.logout(request)
        return redirect("queuedeck:sign_out")
    if request.user.is_authenticated:
        name = request.user.get_username()
        return account_page(request, "Sign out", f"You are signed in as {name}.")
    return account_page(request, "Signed out", "You are signed out.")


def account_page(request: HttpRequest, title: str, text: str, status: int = 200) -> HttpResponse:
    context = {"title": title, "message": text, "signed_in": request.user.is_authenticated}
    return render(request, "queuedeck/site/account.html", context, status=status)


@require_GET
@never_cache
def login_by_link(request: HttpRequest, token: str) -> HttpResponse:
    response = redirect(settings.LOGIN_REDIRECT_URL)
    if user := links.redeem(token):
        auth.login(request, user)
        request.session[RESET_UNTIL] = time.time() + RESET_SECONDS
        throttle.remember_browser(response, user.get_username())
    elif not request.user.is_authenticated:
        return redirect(f"{resolve_url('login')}?spent")
    return response


class ChangePassword(auth_views.PasswordChangeView):
    template_name = "queuedeck/site/password.html"

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        # A password would go on working after the provider has shut them out.
        if request.user.is_authenticated and signs_in_by_provider(request.user):
            message = "You sign in through single sign-on, so you have no password here."
            return account_page(request, "No password needed", message, 403)
        return super().dispatch(request, *args, **kwargs)

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "done" in request.GET:
            return account_page(request, "Password saved", "Your password is set.")
        return super().get(request, *args, **kwargs)

    def get_form_class(self) -> Any:
        came_by_link = self.request.session.get(RESET_UNTIL, 0) > time.time()
        has_one = self.request.user.has_usable_password()  # type: ignore[union-attr]
        return PasswordChangeForm if has_one and not came_by_link else SetPasswordForm

    def form_valid(self, form: Any) -> HttpResponse:
        caller = Caller.of(self.request, "dashboard")
        self.request.session.pop(RESET_UNTIL, None)
        with atomic():
            audit.record_for_user(caller, "set_password", caller.name, "Has a new password.")
            return super().form_valid(form)

    def get_success_url(self) -> str:
        return f"{resolve_url('password_change')}?done"


def favicon(request: HttpRequest) -> HttpResponse:
    """Browsers ask for it on the admin's pages, which name no icon."""
    return redirect(static("queuedeck/icon.svg"))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return error_page(400, "Unknown host name", f"The site has another address. {BEHIND_PROXY}")
    return error_page(400, "Bad request", "The request is malformed or too large.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_page(403, "Not allowed", "Your account may not do this. Ask an administrator.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = f"Nothing was changed. Reload the page and try again. {BEHIND_PROXY}"
    return error_page(403, "The form has expired", advice)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_page(404, "Not found", "There is no page at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    return error_page(500, "Something went wrong", "The server's log has the details.")
