"""What a generated client takes from the document is what the server does."""

import pytest

from tests.api.client import ROOT
from tests.api.routes import ROUTES, document, request_body
from tests.api.world import QUEUE, build_world, target_of

WITH_JSON = [route for route in ROUTES if route.body]
# What else these need depends on the values of their required fields, as their descriptions say.
CONDITIONAL = {
    "create_alert_rule",
    "preview_alert_rule",
    "start_operation",
    "create_confirmation",
    "save_scheduler",
}


def operation(path, method="get"):
    return document(ROOT)["paths"][path][method]


def limit_of(path):
    return next(one["schema"] for one in operation(path)["parameters"] if one["name"] == "limit")


@pytest.mark.parametrize("route", WITH_JSON, ids=lambda route: route.name)
def test_exactly_the_required_fields_are_needed(route, api, connection, raw, administrator):
    is_required, schema, example = request_body(route)
    required = next(
        names
        for choice in schema.get("oneOf", [schema])
        if (names := set(choice.get("required", ()))) <= example.keys()
    )
    assert is_required == bool(required)
    world = build_world(connection, raw, administrator)
    url = route.path.format(queue=QUEUE, id=target_of(route.name, world))

    def status(names):
        return api.send(route.method, url, {name: example[name] for name in names}).status_code

    assert {status(required - {name}) for name in required} <= {400}
    assert status(required) != 400 or route.name in CONDITIONAL


def test_a_list_has_the_stated_default_length(api, queue, connection):
    queue.add_bulk([{"name": "n"}] * 201)
    for number in range(201):
        connection.queue("timed").upsert_job_scheduler(f"s{number}", every=3600)
    for number in range(51):  # Each also makes an audit entry.
        api.post("/operations", {"action": "retry", "queue": "jobs", "ids": [str(number)]}, 202)
    paths = ("/jobs", "/queues/{queue}/jobs", "/queues/{queue}/events", "/schedulers")
    for path in (*paths, "/audit", "/operations"):
        assert len(api.get(path.format(queue="jobs"))["results"]) == limit_of(path)["default"], path


@pytest.mark.parametrize("most", [1000, 7])
def test_every_list_takes_the_stated_maximum_and_no_more(api, deck, queue, most):
    deck(MAX_PAGE_ROWS=most)
    job = queue.add("n")
    paged = [route for route in ROUTES if "limit" in route.query().fields]
    for path in {route.path for route in paged} - {"/schedulers/preview"}:
        limit = limit_of(path)
        assert limit["default"] <= limit["maximum"] == most
        api.get(path.format(queue="jobs", id=job.id), limit=most)
        api.get(path.format(queue="jobs", id=job.id), 413, limit=most + 1)


def test_import_takes_a_file_in_the_way_that_generators_know(api, queue):
    content = operation("/queues/{queue}/import", "post")["requestBody"]["content"]
    [(kind, described)] = content.items()
    assert (kind, described["schema"]["format"]) == ("application/octet-stream", "binary")
    api.post(
        "/queues/jobs/import", described["examples"]["Example"]["value"], 201, content_type=kind
    )
    assert queue.counts()["waiting"] == 2
