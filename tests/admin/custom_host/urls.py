from django.urls import include, path

from tests.admin.custom_host.site import site

urlpatterns = [path("office/", site.urls), path("jobs/", include("queuedeck.urls"))]
