"""What the caller may do, and their tokens."""

from queuedeck.api.paging import PAGING, QUEUE, Page, cut
from queuedeck.api.routing import Ask, Section
from queuedeck.api.shapes import publish
from queuedeck.services.actions.tokens import NewToken
from queuedeck.services.queries import capabilities, tokens
from queuedeck.services.queries.capabilities import Capabilities
from queuedeck.services.queries.tokens import TokenView

publish(TokenView, "Token", url=(str, lambda token, links: links.member("tokens", token.id)))

section = Section("Access")


@section.read("/capabilities", Capabilities, QUEUE)
def get_capabilities(ask: Ask, queue: str | None) -> Capabilities:
    """Read what you may do, in general or in one queue, and the limits that apply."""
    return capabilities.capabilities(ask.caller, queue)


@section.read("/tokens", Page[TokenView], *PAGING)
def list_tokens(ask: Ask, cursor: str | None, limit: int | None) -> Page[TokenView]:
    """List your tokens, oldest first, or everyone's if you have the permission for tokens."""
    return cut(ask, tokens.list_tokens(ask.caller), lambda row: f"{row.id:020}", cursor, limit)


section.action("POST", "/tokens", "create_token", NewToken, 201, example={"name": "deploy"})
section.action("DELETE", "/tokens/{id}", "revoke_token", None)
