import contextlib
import csv
import io
import json

import pytest
from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from queuecore import ops
from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.ops.inspect.status import exists
from queuedeck.errors import Forbidden
from queuedeck.models import AuditEntry
from queuedeck.services.actions import perform
from queuedeck.services.transfer.export import Export, export_jobs
from queuedeck.services.transfer.reading import BadImport, read_job, split_file
from tests.queuecore.ops.helpers import nonzero_counts
from tests.queuedeck.services.queries.helpers import failures, store

EXACT = '{"z":9007199254740993,"a":[],"price":1.10,"e":1e400,"text":"é\u2028😀\\ud83d"}'
LINES = ['{"name": "a", "data": {"city": "Köln"}}', '{"name": "b", "priority": 3}']


def exported(caller, **options):
    return b"".join(export_jobs(caller, **options).chunks)


def load(caller, content, queue="copy"):
    return perform(caller, "import_jobs", queue, arguments={"content": content}).value


def test_payloads_survive_export_and_import(caller, raw, queue, connection):
    store(
        raw, queue, {"a": {"data": EXACT}, "b": {"data": '{\r\n "n": 1\n}'}, "c": {"data": "null"}}
    )
    content = exported(caller, queue="jobs")
    assert EXACT.encode() in content
    assert content.count(b"\n") == load(caller, content).count == 3
    copies = connection.queue("copy").get_jobs("waiting", ascending=True)
    assert [job.data_text for job in copies] == [EXACT, '{"n":1}', "null"]


def test_node_jobs_are_imported_in_their_flows_and_without_schedulers(caller, node, connection):
    jobs = node.queue("jobs")
    jobs.add("later", {}, {"delay": 3_600_000, "attempts": 4, "priority": 9, "jobId": "own"})
    jobs.upsertJobScheduler("nightly", {"pattern": "0 0 1 1 *"})
    child = {"name": "child", "queueName": "jobs", "opts": {"failParentOnFailure": True}}
    node.flows.add({"name": "parent", "queueName": "jobs", "children": [child]})
    content = exported(caller, queue="jobs")
    assert load(caller, content).count == 4
    copy = connection.queue("copy")
    assert nonzero_counts(copy) == {"waiting": 1, "waiting-children": 1, "delayed": 2}
    later, original = copy.get_job("own"), connection.queue("jobs").get_job("own")
    assert (later.attempts, later.priority, later.run_at) == (4, 9, original.run_at)
    assert not any(job.scheduler_id for job in copy.get_jobs())
    assert copy.get_job(copy.get_jobs("waiting")[0].parent.id).name == "parent"
    assert load(caller, content).existing == 1


def test_an_export_follows_the_filter_and_is_sent_as_it_is_read(caller, raw, queue):
    store(raw, queue, failures(300, "smtp", data=json.dumps("x" * 1000)) | failures(5, "dns", "d"))
    assert len(list(export_jobs(caller, q="smtp").chunks)) > 3
    assert exported(caller, q="dns", state="failed").count(b"\n") == 5
    assert json.loads(exported(caller, queue="jobs", ids=["d1", "meta", "no"]))["id"] == "d1"
    with pytest.raises(InvalidInput, match="quote"):
        export_jobs(caller, q='"open')


def test_secrets_leave_only_by_an_audited_action(
    caller, caller_for, operator, raw, queue, connection
):
    store(raw, queue, failures(1, "bad hunter22", data='{"auth":{"password":"hunter22"}}'))
    masked = exported(caller)
    assert b"hunter22" not in masked + exported(caller, format="csv")
    with pytest.raises(BadImport, match=r"Line 1: This job holds \[masked\]"):
        load(caller, masked)
    with pytest.raises(Forbidden):
        perform(caller_for(operator), "export_revealed", "jobs")
    load(caller, b"".join(perform(caller, "export_revealed", "jobs").value.chunks))
    assert connection.queue("copy").get_job("1").data == {"auth": {"password": "hunter22"}}
    assert AuditEntry.objects.filter(action="export_revealed", outcome="done").count() == 1


def test_an_export_does_not_name_a_hidden_queue(caller, caller_for, make_user, connection):
    flow = {"name": "parent", "children": [{"name": "child", "queue": "jobs"}]}
    connection.queue("billing").add_flow(flow)
    content = exported(caller_for(make_user("viewer", queues=["jobs"])))
    assert b"billing" not in content
    assert load(caller, content).count == 1


def test_a_corrupt_job_is_exported_as_text_and_not_imported(caller, raw, queue):
    store(raw, queue, {"bad": {"data": '{"n": NaN}'}})
    raw.zadd(ops.ref(queue).key("failed"), {"gone": 1})
    content = exported(caller)
    assert json.loads(content.splitlines()[0])["unreadable"] == {"data": '{"n": NaN}'}
    with pytest.raises(BadImport) as refused:
        load(caller, content)
    assert [line for line, _ in refused.value.problems] == [1, 2]


def test_no_csv_cell_is_a_formula(caller, raw, queue):
    job = {"name": "=1+1", "data": "-5", "failedReason": ' @SUM(A1),"x"\né', "pb": "\tx"}
    store(raw, queue, {"+id": job})
    text = exported(caller, format="csv").decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text, newline=""))
    assert (row["id"], row["name"], row["data"], row["worker"]) == ("'+id", "'=1+1", "'-5", "'\tx")
    assert row["error"] == "'" + job["failedReason"]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        ("\r\n\r\n".join(LINES) + "\r\n  \r\n").encode("utf-8-sig"),
        "\r".join(LINES).encode("utf-16"),
        json.dumps([json.loads(line) for line in LINES], indent=2).encode(),
        SimpleUploadedFile("jobs.json", f" [{','.join(LINES)}]\n".encode()),
    ],
    ids=["text", "bom-crlf-blanks", "utf-16", "array", "upload"],
)
def test_files_as_people_save_them(caller, queue, content):
    assert load(caller, content, "jobs").count == 2
    jobs = [(job.name, job.data, job.priority) for job in queue.get_jobs()]
    assert jobs == [("a", {"city": "Köln"}, 0), ("b", {}, 3)]


def test_bad_lines_are_all_named_and_nothing_is_imported(caller, queue):
    bad = {
        '{"name": "a",}': "Not valid JSON",
        '{"data": 1}': "name is required",
        '{"name": "a", "dta": 1}': "Unknown argument 'dta'",
        '{"name": "a", "job_id": "7"}': "is an integer",
        '{"name": "a", "data": NaN}': "NaN",
        '{"name": "a", "band": "vip"}': "no band",
        '{"name": "a", "run_at": "2030-01-01T09:00"}': "offset",
        "7": "must be an object",
    }
    with pytest.raises(BadImport) as refused:
        load(caller, "\r\n".join([LINES[0], "", *bad, LINES[1]]), "jobs")
    assert [line for line, _ in refused.value.problems] == list(range(3, 11))
    for (_, message), expected in zip(refused.value.problems, bad.values(), strict=True):
        assert expected in message
    assert not ops.run(queue, exists)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[\n{"name": "a"},\n\n{"nme": "b"}]', "Line 4: name is required"),
        (b'[\n{"name": "a"}\n{"name": "b"}]', "Line 3: A comma"),
        (b'[{"name": "a"},\n{"name": ', "Line 2: Not valid JSON"),
        (b'[{"name": "a"}]\n[]', "Line 2: There is more"),
        (b'{"name": "a"}\n{"name": "K\xf6ln"}', "Line 2: This is not UTF-8"),
        (b'{\n"name": "a"\n', "Line 1: Not valid JSON"),
        (b"# jobs\n{}", "This is not JSON"),
        (b"[" * 100_000, "MAX_NESTING"),
        (b" \n", "empty"),
        (b"[]", "no jobs"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_explained(caller, content, message):
    with pytest.raises(InvalidInput, match=message):
        load(caller, content)


def test_limits(deck, caller):
    deck(MAX_REQUEST_JOBS=2, MAX_REQUEST_BYTES=200, MAX_DATA_BYTES=30)
    assert load(caller, "\n".join(LINES)).count == 2
    with pytest.raises(LimitExceeded, match="MAX_REQUEST_JOBS"):
        load(caller, "\n".join(LINES * 2))
    with pytest.raises(LimitExceeded, match="MAX_REQUEST_BYTES"):
        load(caller, " " * 201)
    with pytest.raises(BadImport, match="Line 1: .*limit"):
        load(caller, json.dumps({"name": "a", "data": "x" * 40}))


SAMPLE = b'[{"name":"a","id":"1","state":"failed","opts":{"delay":1},"data":[1.0,"\\u00e9"]}]'


@given(st.integers(0, 1), st.integers(0, len(SAMPLE)), st.integers(0, 5), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_explained(start, at, removed, inserted):
    whole = SAMPLE[start : len(SAMPLE) - start]
    with contextlib.suppress(InvalidInput):
        for line, text in split_file(whole[:at] + inserted + whole[at + removed :]):
            assert line >= 1
            assert isinstance(read_job(text), dict)


def test_the_audit_counts_the_jobs_of_a_revealed_export(caller, queue):
    queue.add_bulk([{"name": "job", "data": {"token": "t"}}] * 3)
    b"".join(perform(caller, "export_revealed", "jobs").value.chunks)
    assert AuditEntry.objects.values_list("outcome", "count").get() == ("done", 3)


def test_a_download_streams_under_asgi_too():
    made = []

    def chunks():
        for number in range(3):
            made.append(number)
            yield b"x"

    async def sent():
        return [len(made) async for _ in Export("f", "text/plain", chunks()).response()]

    assert async_to_sync(sent)() == [1, 2, 3]
