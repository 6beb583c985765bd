"""Serving behind a proxy, at the address that browsers use."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured


@dataclass(frozen=True)
class PublicUrl:
    scheme: str
    host: str  # With its port, unless that is the scheme's own.
    path: str  # Empty, or with a slash at its start and none at its end.

    @classmethod
    def parse(cls, url: str) -> "PublicUrl":
        pattern = r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w~-][\w.~-]*)*/?"
        if not re.fullmatch(pattern, url, re.ASCII | re.IGNORECASE):
            raise ImproperlyConfigured(
                "The public URL must look like https://ops.example.com/ops/jobs/: "
                "a scheme, a host, and optionally a port and a plain path."
            )
        parts = urlsplit(url)
        host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
        return cls(parts.scheme, host, parts.path.rstrip("/"))

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"

    def __str__(self) -> str:
        return f"{self.origin}{self.path}/"

    def rewrite(self, environ: dict[str, Any]) -> None:
        """Make a WSGI request look as the browser sent it.

        The scheme, host and prefix come from the setting, so no header can forge them.
        """
        environ["wsgi.url_scheme"] = self.scheme
        environ["HTTP_HOST"] = self.host
        environ["SCRIPT_NAME"] = self.path
        path = environ["PATH_INFO"]
        if f"{path}/".startswith(f"{self.path}/"):
            environ["PATH_INFO"] = path.removeprefix(self.path) or "/"
        # Our proxy wrote the last address. Those before it are the client's word.
        if forwarded := environ.get("HTTP_X_FORWARDED_FOR"):
            environ["REMOTE_ADDR"] = forwarded.rpartition(",")[2].strip()
