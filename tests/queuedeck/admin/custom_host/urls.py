from django.urls import include, path

from tests.queuedeck.admin.custom_host.site import site

urlpatterns = [path("office/", site.urls), path("jobs/", include("queuedeck.urls"))]
