"""Each method of each path, with what its handler declares, and the document that lists them."""

import re
from types import SimpleNamespace

from queuedeck.api import schema
from queuedeck.api.urls import SECTIONS

ROUTES = [
    SimpleNamespace(
        **vars(handler.operation) | {"tag": handler.operation.tag or tag},
        method=method.upper(),
        path=re.sub(r"<qname:(\w+)>", r"{\1}", f"/{entry.pattern}"),
        view=entry.callback.cls,
    )
    for tag, patterns in SECTIONS.items()
    for entry in patterns
    for method in entry.callback.cls.http_method_names
    if (handler := getattr(entry.callback.cls, method, None))
]


def document(root="/api/v1"):
    return schema.document(SECTIONS, root)


def request_body(route):
    """Whether it is required, its schema with each reference replaced, and its example."""
    whole = document()

    def resolved(part):
        if isinstance(part, list):
            return [*map(resolved, part)]
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return resolved(whole["components"]["schemas"][part["$ref"].rpartition("/")[2]])
        return {key: resolved(value) for key, value in part.items()}

    body = whole["paths"][route.path][route.method.lower()]["requestBody"]
    content = body["content"]["application/json"]
    example = content["examples"]["Example"]["value"]
    return body.get("required", False), resolved(content["schema"]), example
