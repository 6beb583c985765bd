import json
import tracemalloc

from queuecore.model.run_options import run_options


def test_a_worker_does_not_keep_the_large_headers_of_past_jobs():
    tracemalloc.start()
    try:
        for number in range(200):
            opts = {"timeout": 5, "headers": {"baggage": f"{number:060000}"}}
            assert run_options(json.dumps(opts)) == run_options('{"timeout": 5}')
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 1 << 20
