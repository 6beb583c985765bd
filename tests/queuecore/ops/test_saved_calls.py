import json

from hypothesis import given
from hypothesis import strategies as st

from queuecore import ops
from queuecore.ops.produce.adding import add_entries
from queuecore.ops.produce.plans import make_entries
from queuecore.ops.produce.saved_calls import dump_call, load_call

OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "job_id": st.just("own"),
        "delay": st.integers(0, 9),
        "priority": st.sampled_from([3, "high"]),
        "attempts": st.integers(1, 3),
        "deduplication": st.sampled_from(["d", {"id": "d", "ttl": 5, "extend": True}]),
        "opts": st.sampled_from([{"timestamp": 5}, {"parent": {"id": "p", "queue": "bull:q"}}]),
    },
)


def readable(entries):
    return [(*entry[:3], json.loads(entry[3] or "{}")) for entry in entries]


@given(options=OPTIONS)
def test_a_saved_call_gives_back_the_same_jobs(connection, options):
    if "deduplication" in options:
        options.pop("opts", None)
    entries = make_entries(
        ops.ref(connection).ref("jobs"), [{"name": "job", "data": "ü", **options}]
    )
    assert readable(load_call(dump_call(entries, None)).entries) == readable(entries)


def test_it_is_still_the_same_call_under_its_idempotency_key(queue):
    items = [{"name": "job", "delay": 5, "job_id": "own", "priority": "high"}]
    queue.add_bulk(items, idempotency_key="key")
    call = load_call(dump_call(make_entries(ops.ref(queue), items), "key"))
    assert [job.state for job in ops.run(queue, add_entries, *call[:3])] == ["delayed"]
