"""The document is valid, covers every route, and holds against generated requests."""

import os
import re
from unittest import SkipTest

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from jsonschema import Draft4Validator
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.api import routes
from tests.api.client import with_null
from tests.api.routes import ROUTES
from tests.api.world import QUEUE, build_world, target_of
from tests.support import ROOT

EXAMPLES = int(os.environ.get("QUEUEDECK_TEST_EXAMPLES", "4"))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_the_document_is_valid_openapi_with_one_id_for_each_route(api):
    document = api.get("/schema")
    validate_schema(document)
    names = [op["operationId"] for path in document["paths"].values() for op in path.values()]
    assert len(set(names)) == len(ROUTES)


def test_drf_spectacular_has_no_warning_about_it():
    routes.document()
    assert not GENERATOR_STATS


def test_each_example_fits_its_schema():
    described = [route for route in ROUTES if route.body]
    assert described
    for route in described:
        Draft4Validator(with_null(routes.request_body(route)[1])).validate(route.example or {})


def test_the_manual_names_every_path():
    manual = (ROOT / "docs" / "reference" / "rest.md").read_text()
    short = {"J": "/jobs/{id}", "S": "/schedulers/{id}", "Q": ""}
    named = {
        f"/queues/{{queue}}{short[letter]}{rest}" if letter else rest
        for letter, rest in re.findall(r"`(?:GET|POST|PUT|PATCH|DELETE) ([QJS]?)([^`?]*)", manual)
    }
    assert named == {route.path for route in ROUTES} - {"/docs/{file}"}


@pytest.fixture(scope="module")
def schema():
    loaded = schemathesis.openapi.from_dict(routes.document("http://testserver/api/v1"))
    loaded.app = WSGIHandler()
    return loaded


@pytest.mark.parametrize("tag", dict.fromkeys(route.tag for route in ROUTES))
def test_generated_requests_meet_no_server_error_and_no_mismatch(
    tag, schema, administrator, token_for, connection, raw, keep_connections
):
    headers = {"Authorization": f"Bearer {token_for(administrator)}", "Host": "testserver"}
    for route in (route for route in ROUTES if route.tag == tag):
        world = build_world(connection, raw, administrator)
        known = {"queue": QUEUE, "id": target_of(route.name, world), "file": "swagger-ui.css"}
        for mode in schemathesis.GenerationMode:
            fuzz(schema[route.path][route.method], mode, known, headers)


def fuzz(operation, mode, known, headers):
    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=HealthCheck)
    @given(case=operation.as_strategy(generation_mode=mode), invented=st.integers(0, 4))
    def send(case, invented):
        # Mostly on what exists, or nearly every answer would be 404.
        for part in (case.path_parameters, case.query, case.body) if invented < 4 else ():
            if isinstance(part, dict):
                part.update({name: known[name] for name in part.keys() & known.keys()})
        if isinstance(case.query, dict):
            case.query.pop("timeout_ms", None)  # Waiting has tests of its own.
        case.call_and_validate(headers=headers, checks=CHECKS)

    try:
        send()
    except (Unsatisfiable, SkipTest):
        # A route that takes nothing cannot be sent anything wrong.
        if mode is schemathesis.GenerationMode.POSITIVE:
            raise


@pytest.fixture
def keep_connections():
    """As Django's own test client does, or the test's transaction would end with a request."""
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)
