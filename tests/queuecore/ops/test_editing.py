"""An edit that was made on stale data is a conflict."""

import pytest

from queuecore import ops
from queuecore.errors import Conflict
from queuecore.ops.inspect.reading import require_job
from queuecore.ops.manage import editing


@pytest.mark.parametrize("pad", ["é", "x" * (1 << 20)], ids=["small", "large"])
def test_the_second_of_two_edits_is_refused(queue, raw, pad):
    read = queue.get_job(queue.add("job", [0, pad], attempts=3).id)
    saved = queue.update_data(read.id, [1, pad], version=read.version)
    with pytest.raises(Conflict, match="changed since you read it"):
        queue.update_data(read.id, [2, pad], version=read.version)
    job = queue.update_data(read.id, [0, pad], version=saved.version)
    assert (job.data[0], job.name, job.attempts, job.state) == (0, "job", 3, "waiting")
    assert job.version != read.version
    assert not raw.keys(ops.ref(queue).key("ext:staged*"))


@pytest.mark.parametrize(
    ("pad", "rival"),
    [("", "ours"), ("", "foreign"), ("x" * (1 << 20), "ours")],
    ids=["small", "foreign", "large"],
)
def test_an_edit_between_the_check_and_the_write_is_seen(queue, raw, monkeypatch, pad, rival):
    def overtaken(*given):
        monkeypatch.undo()
        job = yield from require_job(*given)
        if rival == "ours":
            queue.update_data(job.id, [7, pad])
        else:
            raw.hset(ops.ref(queue).key(job.id), "data", '[7,""]')
        return job

    read = queue.get_job(queue.add("job", [0, pad]).id)
    monkeypatch.setattr(editing, "require_job", overtaken)
    with pytest.raises(Conflict):
        queue.update_data(read.id, [1, pad], version=read.version)
    assert queue.get_job(read.id).data[0] == 7
    assert not raw.keys(ops.ref(queue).key("ext:staged*"))


def test_data_that_is_not_utf8_can_be_repaired(queue, raw):
    raw.hset(ops.ref(queue).key(queue.add("job").id), "data", b'"\xff"')
    assert queue.update_data("1", "fine", version=queue.get_job("1").version).data == "fine"
