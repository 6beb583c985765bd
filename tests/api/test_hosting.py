"""Inside a host project: its settings, its URLs, and a Redis that is down."""

import json
import sys

import pytest
from django.urls import include, path

from queuedeck.models import AuditEntry
from tests.api.routes import ROUTES
from tests.queuedeck.site.programs import run
from tests.support import ROOT
from tests.support.redis_server import RedisServer

urlpatterns = [path("ops/jobs/", include("queuedeck.urls"))]

# DRF reads its settings on import, so this needs a process of its own.
OPINIONATED_HOST = """
import json, os, sys, django
from tests import settings

settings.QUEUEDECK = {"REDIS_URL": sys.argv[1], "PREFIX": sys.argv[2]}
settings.MIDDLEWARE += ["django.contrib.auth.middleware.LoginRequiredMiddleware"]
settings.DATABASES["default"]["ATOMIC_REQUESTS"] = True
settings.REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.BasicAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAdminUser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.StaticHTMLRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.FormParser"],
    "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.UserRateThrottle"],
    "DEFAULT_THROTTLE_RATES": {"user": "1/day"},
    "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.URLPathVersioning",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "ALLOWED_VERSIONS": ["v9"],
    "EXCEPTION_HANDLER": "os.abort",
    "UNAUTHENTICATED_USER": None,
}
settings.SPECTACULAR_SETTINGS = {
    "TITLE": "Theirs",
    "OAS_VERSION": "3.1.0",
    "CAMELIZE_NAMES": True,
    "SCHEMA_PATH_PREFIX_INSERT": "/theirs",
    "PARSER_WHITELIST": [],
    "COMPONENT_SPLIT_REQUEST": False,
}
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from drf_spectacular.generators import SchemaGenerator
from queuedeck.models import Token
from queuedeck.auth.roles import set_role
from tests.api.client import Api

call_command("migrate", verbosity=0)
set_role(user := User.objects.create_user("robot"), "admin")
api = Api(Client(headers={"Authorization": f"Bearer {Token.issue(user)[1]}"}))
assert api.get(api.add(data=[1])["url"])["data"] == [1]
assert api.get("/queues/nope", 404)["code"] == "not_found"
assert api.get("/schema")["info"]["title"] == "Queuedeck"
assert Api(Client()).get("/queues", 401)["code"] == "not_authenticated"
assert SchemaGenerator().get_schema(public=True)["paths"] == {}
assert SchemaGenerator().get_schema(public=True)["info"]["title"] == "Theirs"
print(json.dumps(api.get("/schema")))
"""


def test_the_hosts_own_rest_settings_have_no_say(api, redis_url, prefix):
    theirs = run(sys.executable, "-c", OPINIONATED_HOST, redis_url, prefix, cwd=ROOT)
    assert json.loads(theirs.stdout) == api.get("/schema")


@pytest.mark.urls(__name__)
def test_urls_keep_the_prefix_that_the_host_chose(api):
    root = "https://testserver/ops/jobs/api/v1"
    added = api.post(f"{root}/queues/jobs/jobs", [{"name": "a"}] * 2, 201, secure=True)
    assert added["results"][0]["url"] == f"{root}/queues/jobs/jobs/1"
    assert api.expect(200, "GET", f"{root}/jobs?limit=1", secure=True)["next"].startswith(root)
    assert api.expect(200, "GET", f"{root}/schema", secure=True)["servers"] == [{"url": root}]


def test_a_queue_on_a_further_connection_has_its_alias_in_its_url(api, deck, prefix):
    deck(CONNECTIONS={"eu": {"PREFIX": f"{prefix}eu"}})
    job = api.add("eu:mail")
    assert job["url"].endswith("/queues/eu:mail/jobs/1")
    assert api.get(job["url"])["queue"] == "eu:mail"
    assert [row["up"] for row in api.get("/connections")["results"]] == [True, True]


def test_with_redis_down_routes_answer_503_without_its_password(api, deck, caplog):
    with RedisServer(requirepass="hunter22") as server:
        deck(REDIS_URL=f"redis://:hunter22@127.0.0.1:{server.port}/0")
        api.add()
        server.stop()
        # The outbox is in SQL, and can be looked after while Redis is down.
        on_a_queue = [r for r in ROUTES if "{queue}" in r.path and "/outbox" not in r.path]
        lists = ("/queues", "/jobs", "/failures", "/leases", "/workers", "/schedulers")
        asked = [
            *(
                (r.method, r.path.format(queue="jobs", id="1", name="n"), r.example)
                for r in on_a_queue
            ),
            *(("GET", url, None) for url in (*lists, "/jobs?q=x", "/jobs/export")),
            ("POST", "/commands", {"cmd": "getJobCounts", "queue": "jobs"}),
            ("POST", "/operations", {"action": "retry", "queue": "jobs", "state": "failed"}),
        ]
        for method, url, body in asked:
            error = api.expect(503, method, url, body)
            assert error["code"] == "redis_unavailable"
            assert f"127.0.0.1:{server.port}" in error["detail"]
            assert "hunter22" not in error["detail"]
        health = api.send("GET", "/connections")
        assert health.json()["results"][0]["up"] is False
        assert "hunter22" not in health.text + caplog.text + str([*AuditEntry.objects.values()])
        server.start()
        api.add()
