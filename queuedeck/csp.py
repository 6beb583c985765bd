"""The Content-Security-Policy of our own pages."""

from urllib.parse import urlsplit

from django.templatetags.static import static


def content_security_policy() -> str:
    """Only this site, and wherever the host keeps its static files."""
    assets = urlsplit(static("queuedeck/icon.svg"))
    origin = f"{assets.scheme}://{assets.netloc}".removeprefix("://") if assets.netloc else ""
    sources = f"'self' {origin}".strip()
    return f"default-src {sources}; object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
