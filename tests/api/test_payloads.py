import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import RawJson, ops
from queuecore.ops.inspect.status import exists
from tests.queuecore.ops.helpers import fail_next, nonzero_counts

JOBS = "/queues/jobs/jobs"
MIB = 1024 * 1024
EXACT = [
    '{"id":9007199254740993}',
    '{"z":1,"a":[],"m":{},"2":null,"1":true}',
    "[1.10,1e400,-0,1E+2,0.1000000000000000055511,-0.0]",
    '{"half":"\\ud83d","whole":"😀 ü","nul":"\\u0000"}',
    '"text"',
    "null",
    "9" * 400,
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('abü"\\', max_size=3), inner),
    max_leaves=8,
)


@pytest.mark.parametrize("text", EXACT, ids=lambda text: text[:20])
def test_data_keeps_its_spelling_on_every_way_in_and_out(api, queue, text):
    job = f'{{"name":"a","data":{text}}}'
    api.post(JOBS, job, 201)
    api.post(JOBS, f"[{job}]", 201)
    api.post("/queues/jobs/flows", f'{{"name":"a","data":{text},"children":[{job}]}}', 201)
    api.post("/queues/jobs/drafts", job, 201)
    api.post("/queues/jobs/import", job, 201)
    api.patch(api.add()["url"], f'{{"data":{text}}}')
    rows = api.everything("/jobs")
    assert len(rows) == 7
    for row in rows:
        assert queue.get_job(row["id"]).data_text == text
        assert f'"data":{text},' in api.send("GET", row["url"]).text
    message = {"cmd": "getJob", "queue": "jobs", "jobId": rows[0]["id"]}
    assert f'"data":{text},' in api.send("POST", "/commands", message).text


@settings(max_examples=40)
@given(data=JSON)
def test_any_json_comes_back_as_it_was_sent(api, data):
    assert json.dumps(api.get(api.add(data=data)["url"])["data"]) == json.dumps(data)


def test_secrets_are_masked_and_survive_an_edit(api, queue):
    job = api.add(data={"auth": {"password": "hunter22"}, "user": 7})
    fail_next(queue, "hunter22 was refused")
    edited = api.patch(job["url"], {"data": {**job["data"], "user": 8}})
    assert edited["masked"]
    assert queue.get_job(job["id"]).data == {"auth": {"password": "hunter22"}, "user": 8}
    for url in (job["url"], f"{job['url']}/result", "/jobs", "/failures", "/audit", "/jobs/export"):
        assert b"hunter22" not in api.send("GET", url).getvalue()
    assert "hunter22" not in str(api.command("getJob", jobId=job["id"]))
    assert api.everything("/jobs", q="hunter22") == []
    assert api.post(f"{job['url']}/reveal")["data"]["auth"] == {"password": "hunter22"}
    assert api.get("/audit")["results"][0]["action"] == "reveal_job"


def test_large_jobs_make_a_small_list_and_open_whole(api, queue):
    data = {"blob": "x" * 3 * MIB}
    queue.add_bulk([{"name": "big", "data": RawJson(json.dumps(data))}] * 20)
    listing = api.send("GET", "/jobs")
    assert len(listing.content) < 30_000
    assert api.get(listing.json()["results"][19]["url"])["data"] == data
    queue.obliterate()


def test_unreadable_data_affects_only_its_own_field(api, queue, raw):
    job = api.add()
    raw.hset(ops.ref(queue).key(job["id"]), "data", "{not json")
    detail = api.get(job["url"])
    assert (detail["data"], detail["unreadable"]) == (None, {"data": "{not json"})
    assert len(api.get("/jobs")["results"]) == 1


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b"\r\n  "])
def test_a_body_may_start_as_saved_files_do(api, start):
    assert api.post(JOBS, start + b'{"name":"a"}\r\n', 201)["name"] == "a"


def test_the_hosts_limit_for_forms_does_not_bind_a_body(api, session_client, administrator):
    body = {"name": "big", "data": "x" * 3 * MIB}
    assert api.post(JOBS, body, 201)["data_bytes"] == 3 * MIB + 2
    signed_in = session_client(administrator)
    assert signed_in.post(f"/api/v1{JOBS}", body, "application/json").status_code == 201


def test_each_limit_holds_just_under_and_refuses_just_over(api, queue, deck):
    deck(MAX_DATA_BYTES=500, MAX_NESTING=10, MAX_REQUEST_JOBS=5, MAX_REQUEST_BYTES=2000)
    bodies = {
        "500": lambda over: {"name": "a", "data": "x" * (498 + over)},
        "10": lambda over: f'{{"name":"a","data":{"[" * (10 + over)}{"]" * (10 + over)}}}',
        "MAX_REQUEST_JOBS": lambda over: [{"name": "a"}] * (5 + over),
        "MAX_REQUEST_BYTES": lambda over: '{"name":"a"}'.ljust(2000 + over),
    }
    for named, body in bodies.items():
        refusal = api.post(JOBS, body(1), 413)
        assert refusal["code"] == "over_limit"
        assert named in refusal["detail"]
        api.post(JOBS, body(0), 201)
    assert nonzero_counts(queue) == {"waiting": 8}
    api.get("/jobs", limit=1000)
    assert "1,000" in api.get("/jobs", 413, limit=1001)["detail"]


def test_far_over_a_limit_the_rest_is_not_read(api, queue):
    # Each would be a 400 if the part beyond the limit were looked at.
    api.post(JOBS, "[" + '{"name":"a"},' * 10_001 + "not json", 413)
    api.post(JOBS, "[" * 500_000, 413)
    api.post("/queues/jobs/drafts", {"count": 10**9}, 413)
    api.post("/queues/jobs/drafts", {"count": 10_000, "data": "x" * 10_000}, 413)
    assert not ops.run(queue, exists)
