import pytest

from queuecore import PartlyAdded, Queue, ops
from queuecore.ops.produce.importing import ImportedJob, import_jobs
from tests.queuecore.ops.helpers import finish_all
from tests.queuecore.transport.test_full import leave_room


def test_a_parent_whose_children_did_not_fit_says_so_and_does_not_run(server):
    parent = ImportedJob("jobs", {"name": "parent"})
    child = {"name": "child", "data": "x" * 1000}
    children = [ImportedJob("parts", child, parent=parent) for _ in range(4000)]
    with Queue("jobs", server.url) as queue:
        leave_room(server, 4 << 20)
        with pytest.raises(PartlyAdded, match="of 4001 jobs.*memory limit") as raised:
            ops.run(queue, import_jobs, [*children, parent])
        ran = finish_all(Queue("parts", server.url))
        assert len(raised.value.stored) == len(ran) + 1 > 1
        (waiting,) = queue.get_jobs("waiting-children")
        assert "Delete the incomplete flows" in waiting.note
