"""An error as a page with no frame around it, since that needs the user and their rights."""

from django.http import HttpResponse
from django.template.loader import render_to_string


def error_page(status: int, title: str, message: str) -> HttpResponse:
    context = {"status": status, "title": title, "message": message}
    return HttpResponse(render_to_string("queuedeck/site/error.html", context), status=status)
