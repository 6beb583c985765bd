"""How the scripts are put together, and how their errors are traced back."""

import re

import pytest

from queuecore import ops
from queuecore.errors import RedisRefused
from queuecore.ops.consume.claims import exchange
from queuecore.ops.consume.outcomes import completed
from queuecore.transport.lua_source import LUA, Source

FILES = {path.relative_to(LUA).as_posix(): path.read_text() for path in LUA.rglob("*.lua")}


def line_at(message):
    file, number = re.search(r"([\w/]+\.lua):(\d+)", message).groups()
    return FILES[file].splitlines()[int(number) - 1]


def test_includes_come_before_any_code():
    late = re.compile(r"^(?!--|#!|$).*\n(?s:.*)--#include", re.MULTILINE)
    assert [file for file, text in FILES.items() if late.search(text)] == []


def test_only_one_include_names_the_keys_of_the_ready_jobs():
    in_lua = re.compile(r"'(wait|pc)'|\.\. '(paused|prioritized)'")
    assert [file for file, text in FILES.items() if in_lua.search(text)] == ["include/ready.lua"]
    in_python = re.compile(r'key\("(wait|paused|prioritized)"\)')
    assert [path for path in LUA.parent.rglob("*.py") if in_python.search(path.read_text())] == []


def test_a_script_has_only_the_functions_that_it_needs():
    assert "function pop_ready" in Source("exchange").text
    assert "function pop_ready" not in Source("add").text


def test_a_lazy_function_takes_along_those_that_only_it_uses():
    eager, _, lazy = Source("add").text.partition("function build_0()")
    assert "function group_records" in lazy
    assert "function group_records" not in eager
    assert "function push_ready" in eager


def test_an_error_names_the_line_that_raised_it(queue, raw, prefix):
    raw.set(f"{prefix}:{queue.name}:wait", "not a list")
    with pytest.raises(RedisRefused, match=r"wrong type.*include/ready\.lua") as raised:
        queue.add("job")
    assert "call('LLEN'" in line_at(str(raised.value))


def test_an_error_of_lua_itself_keeps_its_words(queue, raw, prefix):
    raw.hset(f"{prefix}:{queue.name}:meta", "ext.bands", "not JSON")
    with pytest.raises(RedisRefused, match="invalid token") as raised:
        queue.add("job")
    assert "cjson.decode(q.bands)" in line_at(str(raised.value))
    assert "user_script" not in str(raised.value)


def test_an_outcome_that_cannot_be_stored_keeps_its_cause(queue, raw, prefix):
    queue.add("first", deduplication={"id": "once"})
    queue.add("second")
    jobs = ops.run(queue, exchange, [], 2, 30_000, "worker").jobs
    raw.set(f"{prefix}:{queue.name}:dn:once", "not a hash")
    reply = ops.run(queue, exchange, [completed(job, 1) for job in jobs], 0, 30_000, "worker")

    assert list(reply.errors) == ["1"]
    assert "WRONGTYPE" in reply.errors["1"]
    assert "call('HMGET', held" in line_at(reply.errors["1"])
    assert queue.get_job("1").error.startswith("Its outcome could not be stored: WRONGTYPE")
    assert [queue.get_job_state(job.id) for job in jobs] == ["failed", "completed"]
