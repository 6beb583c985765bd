"""A list of jobs is encoded in batches, and each job's data comes out as if it were added alone."""

import pytest

from queuecore import RawJson
from queuecore.errors import InvalidInput

VALUES = [{"a": ['","', "é"]}, [], "", 0, False, 2**70, "\ud83d", [[1], [2]], None]


@pytest.mark.parametrize("last", [1, RawJson("[ 1.10 ]")])
def test_a_batch_stores_what_single_adds_do(queue, last):
    values = [*VALUES * 12, last]
    jobs = queue.add_bulk([{"name": "n", "data": value} for value in values])
    assert [job.data_text for job in jobs] == [queue.add("n", value).data_text for value in values]


@pytest.mark.parametrize("bad", [float("nan"), {7: 1, "7": 2}, b"bytes"])
def test_the_first_bad_item_is_named(queue, bad):
    items = [{"name": "n", "data": number} for number in range(150)]
    items[120]["data"], items[130]["delay"] = bad, "never"
    with pytest.raises(InvalidInput, match="Item 120: The data"):
        queue.add_bulk(items)


def test_an_iterator_may_change_the_data_that_it_has_yielded(queue):
    def items(data):
        for data["n"] in range(3):
            yield {"name": "n", "data": data}

    assert [job.data["n"] for job in queue.add_bulk(items({}))] == [0, 1, 2]
