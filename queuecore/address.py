"""Redis URLs. No message made here repeats the URL, since it may hold a password."""

import inspect
import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

import redis.asyncio
from redis.connection import AbstractConnection, parse_url

from queuecore.errors import InvalidInput

# A host and port, or a socket's path and 0.
Node: TypeAlias = tuple[str, int]

_SCHEME = re.compile(r"(rediss?|unix)(?:\+(sentinel|cluster))?")
_FORMS = "redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://"
_OPTIONS = {
    *inspect.signature(AbstractConnection).parameters,
    *inspect.signature(redis.Connection).parameters,
    *inspect.signature(redis.asyncio.SSLConnection).parameters,
}


def node_name(node: Node) -> str:
    return f"{node[0]}:{node[1]}" if node[1] else node[0]


@dataclass(frozen=True, slots=True)
class Address:
    scheme: str
    kind: str  # "single", "sentinel" or "cluster"
    nodes: tuple[Node, ...]
    service: str
    wait_replicas: int
    wait_timeout: float
    options: dict[str, Any] = field(repr=False)
    sentinel_options: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        scheme = self.scheme if self.kind == "single" else f"{self.scheme}+{self.kind}"
        path = "".join(f"/{part}" for part in (self.service, self.options.get("db")) if part)
        return f"{scheme}://{','.join(map(node_name, self.nodes))}{path}"

    def link(self, library: Any, node: Node, timeout: float | None, connect_timeout: float) -> Any:
        """An unopened connection of `redis` or `redis.asyncio`, which never retries by itself."""
        is_sentinel = self.kind == "sentinel" and node in self.nodes
        options = {
            "socket_connect_timeout": connect_timeout,
            "driver_info": None,
            **(self.sentinel_options if is_sentinel else self.options),
            "socket_timeout": timeout,
            "protocol": 2,
            "decode_responses": True,
            "encoding_errors": "replace",
        }
        if self.scheme == "unix":
            return library.UnixDomainSocketConnection(path=node[0], **options)
        kind = library.SSLConnection if self.scheme == "rediss" else library.Connection
        return kind(host=node[0], port=node[1], **{"socket_keepalive": True, **options})


def parse_address(url: str) -> Address:
    scheme, separator, rest = str(url).strip().partition("://")
    match = _SCHEME.fullmatch(scheme.lower())
    if not match or not separator or (match[1] == "unix" and match[2]):
        raise InvalidInput(f"A Redis URL starts with {_FORMS}.")
    try:
        address = _parse(match[1], match[2] or "single", rest)
    except ValueError:
        raise InvalidInput(
            "The Redis URL cannot be read. Check its ports, database and options, "
            "and percent-encode special characters in the password."
        ) from None
    if address.kind == "sentinel" and not address.service:
        raise InvalidInput("A Sentinel URL names its service: redis+sentinel://host:26379/NAME.")
    if unknown := address.options.keys() - _OPTIONS:
        raise InvalidInput(f"The Redis URL has an unknown option: {min(unknown)}.")
    return address


def _parse(scheme: str, kind: str, rest: str) -> Address:
    parts = urlsplit(f"//{rest}", allow_fragments=False)
    login, at, hosts = parts.netloc.rpartition("@")
    service, path = "", parts.path
    if kind == "sentinel":
        service, _, path = path.lstrip("/").partition("/")
    if "@" in path + parts.query.partition("=")[0] and scheme != "unix":
        raise ValueError("an unescaped password has run into the path")
    if scheme != "unix" and path.strip("/"):
        int(path.strip("/"))
    options = parse_url(f"{scheme}://{login}{at}/{path.lstrip('/')}?{parts.query}")  # type: ignore[no-untyped-call]
    options.pop("connection_class", None)

    if scheme == "unix":
        nodes: list[Node] = [(options.pop("path"), 0)]
    else:
        places = [urlsplit(f"//{host}") for host in hosts.split(",")]
        usual_port = 26379 if kind == "sentinel" else 6379
        nodes = [(place.hostname or "localhost", place.port or usual_port) for place in places]
    if len(nodes) > 1 and kind == "single":
        raise ValueError("several hosts")
    sentinel_options = {name: value for name, value in options.items() if name.startswith("ssl_")}
    for name in ("username", "password"):
        sentinel_options[name] = options.pop(f"sentinel_{name}", None)
    return Address(
        scheme,
        kind,
        tuple(nodes),
        unquote(service),
        wait_replicas=int(options.pop("wait_replicas", 0)),
        wait_timeout=max(float(options.pop("wait_timeout", 1)), 0.001),
        options=options,
        sentinel_options=sentinel_options,
    )
