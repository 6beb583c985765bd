"""Everything that a queue holds in Redis, read without any engine's help."""

import json

from queuecore.model.states import STATES

KEYS = {"waiting": ("paused", "wait"), "cancelled": ("ext:cancelled",)}

# Only for a Redis of the test's own: it lists every key. Receipts are binary, and left out.
DUMP = """
local reads = {hash = {'HGETALL'}, set = {'SMEMBERS'}, string = {'GET'},
  list = {'LRANGE', 0, -1}, zset = {'ZRANGE', 0, -1, 'WITHSCORES'}}
local found = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
  local kind = redis.call('TYPE', key).ok
  local read = reads[kind]
  if read and not key:find('ext:receipts$') then
    local value = redis.call(read[1], key, unpack(read, 2))
    found[key:sub(#ARGV[1] + 1)] = {kind, value, redis.call('PTTL', key) > 0}
  end
end
return cjson.encode(found)
"""


class Stored:
    """`keys` maps each key's tail to its value. Lists are in serving order; zsets are dicts."""

    def __init__(self, client, base):
        self.base, self.keys, self.expiring = base, {}, set()
        for tail, (kind, value, expires) in json.loads(client.eval(DUMP, 0, base)).items():
            if kind in ("hash", "zset"):
                value = dict(zip(value[::2], value[1::2], strict=True))
            elif kind != "string":
                value = sorted(value) if kind == "set" else value[::-1]
            self.keys[tail] = value
            if expires:
                self.expiring.add(tail)
        self.jobs = {
            tail: value
            for tail, value in self.keys.items()
            if isinstance(value, dict) and "timestamp" in value
        }

    def ids(self, *states):
        keys = [key for state in states or STATES for key in KEYS.get(state, (state,))]
        return [job_id for key in keys for job_id in self.keys.get(key, ())]

    def opts(self, job_id):
        return json.loads(self.jobs[job_id]["opts"])

    def next_runs(self):
        """The id of each scheduler's newest run."""
        return [f"repeat:{name}:{due}" for name, due in self.keys.get("repeat", {}).items()]
