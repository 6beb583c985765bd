"""Whatever is asked of any action, a refusal leaves Redis exactly as it was."""

import json
import random
from datetime import UTC, datetime

import pytest

from queuecore import QueueError, RawJson
from queuecore.commands import COMMANDS
from queuedeck.actions import all_actions, ask_first, perform
from queuedeck.actions import arguments as kinds
from queuedeck.errors import Forbidden
from tests.api.entrances import ARGUMENTS
from tests.api.world import QUEUE, WORKER, beat, build_world
from tests.core.helpers import fail_next

TRIES = 30
JOB_IDS = ["broken", "running", "ready", "later", "parent", "child", "gone", "meta"]
PAST, FUTURE = datetime(2020, 1, 1, tzinfo=UTC), datetime(2090, 1, 1, tzinfo=UTC)
NEW_JOBS = [
    {"name": "n"},
    {"name": "n", "priority": "high"},
    {"name": "n", "band": "none"},
    {"name": "n", "job_id": "7"},
    {"name": "n", "opts": {"parent": {"id": "gone", "queue": "other:jobs"}}},
]
BY_NAME = {
    "pattern": ["0 9 * * *", "0 9 * * *", "61 * * * *", "0 0 30 2 *"],
    "tz": ["UTC", "Asia/Tokyo", "Mars"],
    "zone": ["UTC", "Mars"],
    "q": ["", "pay", "nmae:x"],
    "job_id": ["new", "ready", "7"],
    "version": ["stale"],
    "confirmation": ["unknown"],
    "opts": [{"attempts": 2}, {"attempts": -1}, {"repeat": {}}, {"priority": 2**30}],
    "bands": [[{"name": "a", "bandwidth": n}] * copies for n in (5, 2**30) for copies in (1, 2)],
    "content": [b'{"name": "n"}', b'{"name": "n", "priority": "high"}\n{"name": "n", "band": "x"}'],
}
BY_KIND = {
    kinds.Boolean: [True, False],
    # None is so short that a key could expire between two looks at Redis.
    kinds.Milliseconds: [0, 600_000, 3_600_000, 2**40],
    kinds.Integer: [0, 1, 60_000, 2**40],
    kinds.Instant: [PAST, FUTURE, FUTURE, "soon"],
    kinds.Priority: [1, "high", "soon", 2**30],
    kinds.Json: [{"n": 1}, {"password": "[masked]"}, RawJson("{oops")],
    kinds.Argument: ["text", "text", 7],
}


def value_for(rng, action, argument):
    name = argument.name
    if name == "ids":
        return rng.sample(JOB_IDS, rng.randrange(3))
    if name == "jobs" and action.name == "add_jobs":
        return rng.choices(NEW_JOBS, k=3)
    if name == "jobs":
        return [[rng.choice([QUEUE, "nowhere"]), rng.choice(JOB_IDS)] for _ in range(2)]
    if name == "flow":
        return {**rng.choice(NEW_JOBS), "children": rng.choices(NEW_JOBS, k=2)}
    if name == "message":
        command = rng.choice(list(COMMANDS.values()))
        known = {**ARGUMENTS, "jobId": rng.choice(JOB_IDS), "priority": rng.choice(["high", -1])}
        return {"cmd": command.name, **{k: known[k] for k in command.arguments if k in known}}
    if name in BY_NAME:
        return rng.choice(BY_NAME[name])
    if isinstance(argument, kinds.Choice):
        return rng.choice(argument.choices)
    return rng.choice(next(pool for kind, pool in BY_KIND.items() if isinstance(argument, kind)))


# A digest of each key. DUMP will not do: merely reading a hash can change the order of its fields.
CONTENTS = """
local reads = {hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'}, stream = {'XRANGE', '-', '+'}, string = {'GET'}}
local found = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. ':*')) do
  local kind = redis.call('TYPE', key).ok
  local value = redis.call(reads[kind][1], key, unpack(reads[kind], 2))
  if kind == 'hash' then
    for i = 1, #value, 2 do value[i], value[i + 1] = value[i] .. '=' .. value[i + 1], '' end
  end
  if kind == 'hash' or kind == 'set' then table.sort(value) end
  found[key] = redis.sha1hex(cmsgpack.pack(value))
end
return cjson.encode(found)
"""


def contents(raw, prefix):
    return json.loads(raw.eval(CONTENTS, 0, prefix))


@pytest.mark.parametrize("name", sorted(all_actions()))
def test_a_refusal_changes_nothing(
    name, connection, raw, prefix, caller, caller_for, administrator, viewer
):
    rng, action, queue = random.Random(name), all_actions()[name], connection.queue(QUEUE)

    def rebuild():
        world = build_world(connection, raw, administrator)
        queue.add_flow(
            {"name": "p", "job_id": "parent", "children": [{"name": "c", "job_id": "child"}]}
        )
        return {
            "job": JOB_IDS,
            "scheduler": ["monthly", "monthly", "new"],
            "worker": [WORKER, "gone"],
            "token": [world["token"], "0"],
            "operation": [world["operation"], "0"],
        }.get(action.subject, [""])

    targets, refusals = rebuild(), []
    for turn in range(TRIES if action.arguments else TRIES // 3):
        share = 2.5 / max(len(action.arguments), 4)
        given = {
            argument.name: value_for(rng, action, argument)
            for argument in action.arguments
            if argument.required or rng.random() < share
        }
        where = {1: "nowhere", 2: None}.get(turn % 20, QUEUE), rng.choice(targets)
        who = caller_for(viewer) if turn % 20 == 3 else caller
        beat(queue)
        before = contents(raw, prefix)
        try:
            if action.selects is not None and rng.random() < 0.5:
                asked = ask_first(who, name, *where, given)
                assert contents(raw, prefix) == before
                given["confirmation"] = asked.confirmation
                queue.add("late", priority=rng.randrange(2))
                fail_next(queue)
                before = contents(raw, prefix)
            perform(who, name, *where, given)
        except QueueError as error:
            refusals.append(error)
            after = contents(raw, prefix)
            changed = {key for key in before | after if before.get(key) != after.get(key)}
            assert not changed, (where, given, error)
        else:
            if rng.random() < 0.3 or not queue.exists():
                targets = rebuild()
    assert any(not isinstance(error, Forbidden) for error in refusals)
