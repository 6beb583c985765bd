from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path
from django.views.generic import RedirectView

from queuedeck.site import oidc, views

urlpatterns = [
    path("", include("queuedeck.urls")),
    path("login", views.Login.as_view(), name="login"),
    path("login/<str:token>", views.login_by_link, name="login_link"),
    path("oidc/start", oidc.start, name="oidc_start"),
    path("oidc/callback", oidc.callback, name="oidc_callback"),
    path("logout", LogoutView.as_view(), name="logout"),
    path("password", views.ChangePassword.as_view(), name="password_change"),
    # In place of the admin's own form, which is not throttled.
    path("admin/login/", views.AdminLogin.as_view()),
    path("admin/password_change/", RedirectView.as_view(pattern_name="password_change")),
    path("admin/", admin.site.urls),
    path("admin", RedirectView.as_view(pattern_name="admin:index")),
    path("favicon.ico", views.favicon),
]

handler400 = views.bad_request
handler403 = views.forbidden
handler404 = views.not_found
handler500 = views.server_error
