"""A test client that holds every answer against the OpenAPI document."""

import json
from functools import cache

from jsonschema import Draft4Validator

from tests.api import routes

ROOT = "/api/v1"
BY_VIEW = {(route.view, route.method): route for route in routes.ROUTES}


def with_null(schema):
    """OpenAPI 3.0's `nullable` as JSON Schema has it."""
    if isinstance(schema, list):
        return [with_null(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: with_null(value) for key, value in schema.items()}
    return {"anyOf": [plain, {"type": "null"}]} if schema.get("nullable") is True else plain


@cache
def validator(path, method, status):
    document = routes.document(ROOT)
    response = document["paths"][path][method.lower()]["responses"][str(status)]
    schema = response["content"]["application/json"]["schema"]
    return Draft4Validator(with_null({**schema, "components": document["components"]}))


class Api:
    """`get`, `post` and the others check the status and return the JSON. `send` is the raw form."""

    def __init__(self, client):
        self.client = client

    def send(self, method, url, body=None, headers=None, **extra):
        content = body if isinstance(body, str | bytes) else json.dumps(body)
        response = self.client.generic(
            method,
            url if "://" in url else ROOT + url,
            "" if body is None else content,
            **{"content_type": "application/json", "headers": headers, **extra},
        )
        route = BY_VIEW.get((response.resolver_match.func.cls, method))
        if route and response.get("Content-Type") == "application/json":
            validator(route.path, method, response.status_code).validate(response.json())
        return response

    def expect(self, status, method, url, body=None, **extra):
        response = self.send(method, url, body, **extra)
        assert response.status_code == status, response.content[:2000]
        return response.json() if response.content else None

    def get(self, url, status=200, **query):
        return self.expect(status, "GET", url, query_params=query or None)

    def post(self, url, body=None, status=200, **extra):
        return self.expect(status, "POST", url, body, **extra)

    def put(self, url, body, status=200):
        return self.expect(status, "PUT", url, body)

    def patch(self, url, body, status=200):
        return self.expect(status, "PATCH", url, body)

    def delete(self, url, status=204):
        return self.expect(status, "DELETE", url)

    def add(self, queue="jobs", **job):
        return self.post(f"/queues/{queue}/jobs", {"name": "work", **job}, 201)

    def command(self, cmd, status=200, queue="jobs", **message):
        answer = self.post("/commands", {"cmd": cmd, "queue": queue, **message}, status)
        return answer["payload"] if status == 200 else answer

    def everything(self, url, **query):
        """The rows of all pages."""
        page = self.get(url, **query)
        rows = page["results"]
        while page["next"]:
            page = self.get(page["next"])
            rows += page["results"]
        return rows


def ids(rows):
    return [row["id"] for row in rows]


def stored(raw, prefix):
    """Every key under the prefix with its content, to show that nothing has changed."""
    return {key: raw.dump(key) for key in raw.scan_iter(f"{prefix}:*", count=10_000)}
