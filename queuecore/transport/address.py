"""Redis URLs. No message made here repeats the URL, since it may hold a password."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from ssl import TLSVersion
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, unquote, urlsplit

from queuecore.errors import InvalidInput

# A host and port, or a socket's path and 0.
Node: TypeAlias = tuple[str, int]

_SCHEME = re.compile(r"(rediss?|unix)(?:\+(sentinel|cluster))?")
_FORMS = "redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://"
_UNREADABLE = (
    "The Redis URL cannot be read. Check its host, port and database, "
    "and percent-encode special characters in the password."
)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError
    return int(text)


def _seconds(text: str) -> float:
    if not 0.001 <= float(text) <= 86_400:
        raise ValueError
    return float(text)


def _flag(text: str) -> bool:
    return ("false", "true", "no", "yes", "0", "1").index(text.lower()) % 2 == 1


def _verification(text: str) -> str:
    """Celery's URLs spell it CERT_REQUIRED."""
    modes = ("none", "optional", "required")
    return modes[modes.index(text.lower().removeprefix("cert_"))]


_OPTIONS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("username", "password", "client_name"), str),
    **dict.fromkeys(("sentinel_username", "sentinel_password"), str),
    **dict.fromkeys(("ssl_ca_certs", "ssl_ca_path", "ssl_ca_data", "ssl_ciphers"), str),
    **dict.fromkeys(("ssl_certfile", "ssl_keyfile", "ssl_password"), str),
    **dict.fromkeys(("db", "wait_replicas"), _count),
    **dict.fromkeys(("socket_timeout", "socket_connect_timeout", "wait_timeout"), _seconds),
    **dict.fromkeys(("socket_keepalive", "ssl_check_hostname"), _flag),
    "ssl_cert_reqs": _verification,
    "ssl_min_version": lambda text: TLSVersion(int(text)),
}
# These tune redis-py's own client, which is not used. A URL shared with a cache may have them.
_IGNORED = {
    *("decode_responses", "encoding", "health_check_interval", "max_connections"),
    *("protocol", "retry_on_timeout", "timeout"),
}


def node_name(node: Node) -> str:
    host, port = node
    if not port:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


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
        path = f"/{self.service}" if self.service else ""
        if database := self.options.get("db"):
            path += f"?db={database}" if self.scheme == "unix" else f"/{database}"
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
            options.pop("socket_keepalive", None)
            return library.UnixDomainSocketConnection(path=node[0], **options)
        kind = library.SSLConnection if self.scheme == "rediss" else library.Connection
        return kind(host=node[0], port=node[1], **{"socket_keepalive": True, **options})


def parse_address(url: str) -> Address:
    start, separator, rest = str(url).strip().partition("://")
    match = _SCHEME.fullmatch(start.lower())
    if not match or not separator or (match[1] == "unix" and match[2]):
        raise InvalidInput(f"A Redis URL starts with {_FORMS}.")
    scheme, kind = match[1], match[2] or "single"
    try:
        nodes, service, login, query = _split(scheme, kind, rest)
    except ValueError:
        raise InvalidInput(_UNREADABLE) from None
    options = {**login, **_read_options(query)}

    if kind == "sentinel" and not service:
        raise InvalidInput("A Sentinel URL names its service: redis+sentinel://host:26379/NAME.")
    if kind == "single" and len(nodes) > 1:
        raise InvalidInput("Only a redis+sentinel:// or redis+cluster:// URL lists several hosts.")
    if kind == "cluster" and options.get("db"):
        raise InvalidInput("A cluster has only database 0. Take the number out of the Redis URL.")
    if scheme != "rediss" and any(name.startswith("ssl_") for name in options):
        raise InvalidInput("The Redis URL has TLS options, so it must start with rediss.")

    sentinel_options = {n: v for n, v in options.items() if n.startswith(("ssl_", "socket_"))}
    for name in ("username", "password"):
        sentinel_options[name] = options.pop(f"sentinel_{name}", None)
    wait = options.pop("wait_replicas", 0), options.pop("wait_timeout", 1.0)
    return Address(scheme, kind, nodes, service, *wait, options, sentinel_options)


def _split(scheme: str, kind: str, rest: str) -> tuple[tuple[Node, ...], str, dict[str, Any], str]:
    """The nodes, Sentinel's service, the options that come before the query, and the query."""
    if b"\0" in unquote(rest).encode():
        raise ValueError("no path or host name can hold it")
    parts = urlsplit(f"//{rest}", allow_fragments=False)
    given = {"username": parts.username, "password": parts.password}
    login: dict[str, Any] = {name: unquote(value) for name, value in given.items() if value}
    hosts, path = parts.netloc.rpartition("@")[2], parts.path
    if scheme == "unix":
        if hosts or not path:
            raise ValueError("the path must be absolute")
        return ((unquote(path), 0),), "", login, parts.query

    if "@" in path:
        raise ValueError("an unescaped password has run into the path")
    service = ""
    if kind == "sentinel":
        service, _, path = path.lstrip("/").partition("/")
    if path.strip("/"):
        login["db"] = _count(path.strip("/"))
    nodes = []
    for place in (urlsplit(f"//{host}") for host in hosts.split(",")):
        host = place.hostname or "localhost"
        host.encode("idna")  # Or the resolver would raise, much later.
        nodes.append((host, place.port or (26379 if kind == "sentinel" else 6379)))
    return tuple(nodes), unquote(service), login, parts.query


def _read_options(query: str) -> dict[str, Any]:
    options = {}
    for name, text in parse_qsl(query, keep_blank_values=True):
        if name in _IGNORED:
            continue
        if name not in _OPTIONS:
            # With an @ in it, the query is probably the rest of a password.
            unknown = f"The Redis URL has an unknown option: {name:.40}."
            raise InvalidInput(_UNREADABLE if "@" in query else unknown)
        try:
            if text:
                options[name] = _OPTIONS[name](text)
        except ValueError:
            raise InvalidInput(f"The Redis URL has an invalid value for {name}.") from None
    return options
