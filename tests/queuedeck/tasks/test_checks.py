import pytest
from django.core.checks import run_checks

from tests.support.redis_server import RedisServer

BACKEND = "queuedeck.tasks.RedisBackend"


def problems(deploy=False):
    found = run_checks(tags=["queuedeck"], include_deployment_checks=deploy)
    return "\n".join(map(str, found))


def test_good_settings_pass(shop):
    assert problems(deploy=True) == ""


@pytest.mark.parametrize(
    ("keys", "backend", "cause"),
    [
        ({"REDIS_URI": "x"}, {}, "Did you mean 'REDIS_URL'"),
        ({"REDIS_URL": "http://:hunter2@localhost"}, {}, "redis://"),
        ({"AUTHORIZE": "no.such.hook"}, {}, "E001"),
        ({"OUTBOX_DATABASES": ["orders"]}, {}, "E002"),
        ({}, {"OPTIONS": {"CONNECTION": "eu"}}, "E003"),
        ({}, {"QUEUES": ["a:b"]}, "E004"),
        ({}, {"OPTIONS": {"RESULT_TTL": "a week"}}, "result_ttl"),
    ],
)
def test_bad_settings_are_named(deck, settings, keys, backend, cause):
    deck(**keys)
    settings.TASKS = {"default": {"BACKEND": BACKEND, **backend}}
    assert cause in problems(deploy=True)
    assert "hunter2" not in problems(deploy=True)


def test_an_evicting_redis_fails_and_one_that_is_down_warns(deck):
    with RedisServer(maxmemory_policy="volatile-lru") as server:
        deck(REDIS_URL=server.url)
        assert "W011" in problems()
        assert "E011" in problems(deploy=True)
        assert "Set maxmemory-policy to noeviction" in problems(deploy=True)
    assert "W010" in problems(deploy=True)
    assert problems() == ""
