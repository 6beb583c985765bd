"""A file that would take many times its size in memory is refused."""

import pytest

from queuecore import ops
from queuecore.errors import LimitExceeded
from queuecore.ops.inspect.status import exists
from queuedeck.services.actions import perform

FILES = {
    "values beside their data": b'{"name":"x","opts":{"a":[%b0]}}\n' % (b"0," * 6000) * 10,
    "A row has at most": b"name,data\nx" + b"," * 30_000,
    "A file has at most": b"name,data\n" + (b"x" + b"," * 15_000 + b"\n") * 10,
    "lines": b"name,data" + b"\n" * 2_000_000,
    "A line has at most": b"name,data\nx," + b"1" * 2_000_000,
}


@pytest.mark.parametrize("named", FILES)
def test_it_is_refused_with_the_limit_named(deck, caller, queue, named):
    deck(MAX_REQUEST_JOBS=100, MAX_DATA_BYTES=1000)
    with pytest.raises(LimitExceeded, match=named):
        perform(caller, "import_jobs", "jobs", arguments={"content": FILES[named]})
    assert not ops.run(queue, exists)
