from django.contrib import admin
from django.urls import include, path
from orders import views

urlpatterns = [
    path("", views.place_order),
    path("approve/<int:order_id>", views.approve),
    path("decline-review", views.decline_review),
    path("admin/", admin.site.urls),
    path("jobs/", include("queuedeck.urls")),
]
