"""Faults planted in the engine's own scripts, to show that a run would notice them."""

from contextlib import contextmanager
from hashlib import sha1
from unittest.mock import patch

from queuecore.ops.consume.claims import EXCHANGE
from queuecore.ops.produce.adding import ADD
from queuecore.transport.scripts import SOURCES

# A script, and Lua to run before it.
PLANTS = {
    "no-receipts": (ADD, "redis.call('HDEL', KEYS[1] .. 'ext:receipts', ARGV[1])"),
    "no-fencing": (
        EXCHANGE,
        "for at = 8, #ARGV, 4 do"
        "  ARGV[at + 1] = redis.call('GET', KEYS[1] .. ARGV[at] .. ':lock') or ARGV[at + 1] "
        "end",
    ),
}


@contextmanager
def planted(name):
    if name is None:
        yield
        return
    script, lua = PLANTS[name]
    source = SOURCES[script.sha].replace("\n", f"\n{lua}\n", 1)
    sha = sha1(source.encode(), usedforsecurity=False).hexdigest()
    with patch.dict(SOURCES, {sha: source}), patch.object(script, "sha", sha):
        yield
