"""What the caller may do, and their tokens."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from queuedeck.api.actions import (
    deletes,
    performs,
    view_path,
)
from queuedeck.api.base import ApiView, operation
from queuedeck.api.paging import (
    Page,
    PageQuery,
    QueueQuery,
    cut,
)
from queuedeck.api.shapes import publish
from queuedeck.services.actions.tokens import NewToken
from queuedeck.services.queries import capabilities, tokens
from queuedeck.services.queries.capabilities import Capabilities
from queuedeck.services.queries.tokens import TokenView

publish(TokenView, "Token", url=(str, lambda token, links: links.member("tokens", token.id)))


class CapabilitiesView(ApiView):
    @operation("get_capabilities", Capabilities, query=QueueQuery)
    def get(self, request: Request) -> Response:
        """Read what you may do, in general or in one queue, and the limits that apply."""
        return self.respond(capabilities.capabilities(self.caller, **self.query))


class TokenListView(ApiView):
    @operation("list_tokens", Page[TokenView], query=PageQuery)
    def get(self, request: Request) -> Response:
        """List your tokens, oldest first, or everyone's if you have the permission for tokens."""
        rows = tokens.list_tokens(self.caller)
        return self.respond(cut(self.links, rows, lambda row: f"{row.id:020}", **self.query))

    post = performs("create_token", {201: NewToken}, example={"name": "deploy"})


urlpatterns = [
    path("capabilities", CapabilitiesView.as_view(), name="capabilities"),
    path("tokens", TokenListView.as_view(), name="tokens"),
    view_path("tokens/<qname:id>", "revoke_token", delete=deletes("revoke_token")),
]
