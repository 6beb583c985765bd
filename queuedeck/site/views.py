"""Signing in and out, and the error pages."""

from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.core.exceptions import DisallowedHost, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, resolve_url
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from queuedeck.site import links, throttle

THROTTLED = (
    f"Too many failed sign-ins. Try again in {throttle.WINDOW.seconds // 60} minutes, "
    "or use a login link."
)
SPENT_LINK = "That link has been used or has expired."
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

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(
            notice=SPENT_LINK if "spent" in self.request.GET else "", **context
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


@require_GET
@never_cache
def login_by_link(request: HttpRequest, token: str) -> HttpResponse:
    response = redirect(settings.LOGIN_REDIRECT_URL)
    if user := links.redeem(token):
        auth.login(request, user)
        throttle.remember_browser(response, user.get_username())
    elif not request.user.is_authenticated:
        return redirect(f"{resolve_url('login')}?spent")
    return response


class ChangePassword(auth_views.PasswordChangeView):
    template_name = "queuedeck/site/password.html"

    def get_form_class(self) -> Any:
        # Someone who came by a login link may have no old password to give.
        has_one = self.request.user.has_usable_password()  # type: ignore[union-attr]
        return PasswordChangeForm if has_one else SetPasswordForm

    def get_success_url(self) -> str:
        messages.success(self.request, "Your password is set.")
        return resolve_url(settings.LOGIN_REDIRECT_URL)


def favicon(request: HttpRequest) -> HttpResponse:
    """Browsers ask for it on the admin's pages, which name no icon."""
    return redirect(static("queuedeck/icon.svg"))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return _error(400, "Unknown host name", f"The site has another address. {BEHIND_PROXY}")
    return _error(400, "Bad request", "The request is malformed or too large.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error(403, "Not allowed", "Your account may not do this. Ask an administrator.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = f"Nothing was changed. Reload the page and try again. {BEHIND_PROXY}"
    return _error(403, "The form has expired", advice)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error(404, "Not found", "There is no page at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    return _error(500, "Something went wrong", "The server's log has the details.")


def _error(status: int, title: str, message: str) -> HttpResponse:
    context = {"status": status, "title": title, "message": message}
    return HttpResponse(render_to_string("queuedeck/site/error.html", context), status=status)
