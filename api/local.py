"""The API's routes for a caller in this process, with no request and no server."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from queuedeck.api import shapes
from queuedeck.api.base import ApiView, Media, Operation
from queuedeck.api.links import Links
from queuedeck.api.urls import SECTIONS
from queuedeck.auth.access import Caller
from queuedeck.services.actions import Result
from queuedeck.services.serializers import validate
from queuedeck.urlnames import segment


class LocalLinks(Links):
    """Remembers the query that the answer's `next` stands for."""

    def __init__(self, request: HttpRequest, root: str) -> None:
        super().__init__(request)
        self.root = root
        self.following: dict[str, str] | None = None

    def again(self, **changes: str) -> str:
        self.following = self._request.GET.dict() | changes
        return f"{self.root}/{self._request.path}{self._query_with(changes)}"


@dataclass(frozen=True)
class Route:
    method: str
    pattern: str
    parameters: tuple[str, ...]  # Of its path, in order.
    view: type[ApiView]
    operation: Operation

    @property
    def response(self) -> Any:
        return next(iter(self.operation.responses.values()))

    def read(
        self, caller: Caller, root: str, path: Mapping[str, str], query: Mapping[str, str]
    ) -> tuple[Any, dict[str, str] | None]:
        """The body, or a file's chunks, and the query that goes on from there."""
        request = HttpRequest()
        request.method, request.path = "GET", _fill_path(self.pattern, path)
        request.GET.update(query)
        view: Any = self.view()
        view.setup(request, **path)
        view.caller, view.links = caller, LocalLinks(request, root)
        view.query = validate(self.operation.query, dict(query))
        response = view.get(request, **path)
        is_file = isinstance(self.response, Media)
        return response.streaming_content if is_file else response.data, view.links.following

    def present(self, result: Result, root: str) -> Any:
        """The body with which this route answers an action. None if it has none."""
        links = LocalLinks(HttpRequest(), root)
        return self.response and shapes.write(self.response, self.operation.present(result), links)


def _fill_path(pattern: str, values: Mapping[str, str]) -> str:
    return re.sub(r"<\w+:(\w+)>", lambda found: segment(values[found[1]]), pattern)


def routes() -> Iterator[Route]:
    for section, patterns in SECTIONS.items():
        for entry in patterns if section != "Description" else ():
            view = entry.callback.cls  # type: ignore[attr-defined]
            for method in ("get", "post", "put", "patch", "delete"):
                if handler := getattr(view, method, None):
                    parameters = tuple(entry.pattern.converters)
                    yield Route(method, str(entry.pattern), parameters, view, handler.operation)
