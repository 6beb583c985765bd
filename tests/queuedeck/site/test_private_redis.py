"""The site's own Redis, after a crash has damaged its append-only file."""

import os

import pytest
from django.core.management.base import CommandError

from queuecore import Queue
from queuedeck.site.datadir import DataDir
from queuedeck.site.private_redis import private_redis


@pytest.fixture
def data(tmp_path_factory):
    data = DataDir(tmp_path_factory.mktemp("own"))
    with private_redis(data), Queue("mail", data.redis_url) as queue:
        queue.add("job", job_id="before")
        queue.add("job", job_id="cut")
    return data


def log_of(data):
    (path,) = data.redis.glob("appendonlydir/*.incr.aof")
    return path


# In the middle of a command, and just before the EXEC that ends a script's writes.
@pytest.mark.parametrize("missing", [20, len("*1\r\n$4\r\nEXEC\r\n")])
def test_a_write_that_was_cut_short_never_runs(data, missing):
    os.truncate(log_of(data), log_of(data).stat().st_size - missing)
    with private_redis(data), Queue("mail", data.redis_url) as queue:
        queue.add("job", job_id="after")
    with private_redis(data), Queue("mail", data.redis_url) as queue:
        states = [queue.get_job_state(job_id) for job_id in ("before", "cut", "after")]
    assert states == ["waiting", "unknown", "waiting"]


def test_damage_before_the_end_is_named_and_no_later_job_is_dropped(data):
    damaged = log_of(data).read_bytes().replace(b"*1\r\n$5\r\nMULTI", b"?1\r\n$5\r\nMULTI", 1)
    log_of(data).write_bytes(damaged)
    with pytest.raises(CommandError, match="Bad file format"), private_redis(data):
        pass
    assert log_of(data).read_bytes() == damaged
