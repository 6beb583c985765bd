"""Any queue name or id as one path segment: `path("queues/<qname:queue>", ...)`.

Percent-escapes are not enough: WSGI turns %2F back into a slash before routing, and browsers
resolve %2E%2E as "..". So the few characters at risk are written as ~XX, which nothing rewrites.
"""

import re
from urllib.parse import quote, unquote

from django.urls import register_converter

AT_RISK = re.compile(r"[/\\%~?#\x00-\x1f\x7f\ud800-\udfff]|\A\.(?=\.?\Z)")
ESCAPES = re.compile(r"(?:~[0-9A-F]{2})+")
EMPTY = "~"


def encode(name: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return "".join(f"~{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))

    return AT_RISK.sub(escape, name) or EMPTY


def segment(name: str) -> str:
    """The name encoded, and then quoted for a URL."""
    if name.isascii() and name.replace("-", "").isalnum():
        return name
    return quote(encode(name), safe=":@")


def decode(text: str) -> str:
    """Raises ValueError, which routing takes as no match, if the escapes are not UTF-8."""

    def unescape(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("~", "")).decode(errors="surrogatepass")

    return "" if text == EMPTY else ESCAPES.sub(unescape, text)


def row_key(queue: str, job_id: str) -> str:
    """A ticked job, as one word."""
    return f"{segment(queue)}/{segment(job_id)}"


def read_row_key(key: str) -> tuple[str, str]:
    """Raises ValueError, as `decode` does."""
    queue, _, job_id = key.partition("/")
    return decode(unquote(queue)), decode(unquote(job_id))


class NameConverter:
    regex = "[^/]+"

    def to_python(self, value: str) -> str:
        return decode(value)

    def to_url(self, value: object) -> str:
        return encode(str(value))


register_converter(NameConverter, "qname")
