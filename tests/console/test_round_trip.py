"""An export imports as the same jobs in the same order."""

import csv
import io
import json
import random
import re
from datetime import UTC, datetime

import pytest

from queuecore import RawJson, outcomes
from queuedeck.actions import ask_first, perform
from queuedeck.errors import Forbidden
from queuedeck.models import AuditEntry
from queuedeck.reads.export import export_jobs
from queuedeck.transfer.errors import BadImport
from tests.core.helpers import claim, fill, finish, finish_all, nonzero_counts

NAMES = [
    "mail",
    "=1+1",
    "'=x",
    "'",
    "007",
    "1-2",
    "true",
    " a ",
    "a,b;c",
    'q"\nr',
    "Zoë😀",
    "",
    "-5",
]
DATA = ['{"n":1.10,"big":9007199254740993}', "-5", "1.10", "true", "null", '"=x"', "[]", '""']
DATA += ["9007199254740993", '{"text":"a,b;\\"c\\"\\n\\\\"}', '"' + "x" * 140_000 + '"']
OPTIONS = [
    *({}, {}, {"lifo": True}, {"priority": 3}, {"priority": 9}, {"deduplication": "same"}),
    {"attempts": 4, "backoff": {"type": "exponential", "delay": 2, "jitter": 0.5}, "timeout": 9},
    {"result_ttl": 3600, "keep_logs": 3, "remove_on_fail": {"count": 1000, "age": 7200}},
    {"deduplication": {"id": "debounce", "keep_last_if_active": True}, "opts": {"own": [1]}},
]
BANDS = [("vip", 10), ("rest", 10)]
FORMATS = ["jsonl", "csv"]


def exported(caller, **options):
    return b"".join(export_jobs(caller, **options).chunks)


def load(caller, content, queue="copy", **options):
    return perform(caller, "import_jobs", queue, arguments={"content": content, **options}).value


def ask(caller, content, queue="copy", **options):
    return ask_first(caller, "import_jobs", queue, "", {"content": content, **options}).text


def through_a_spreadsheet(content, delimiter, encoding):
    """Quotes only what needs it, and rewrites what reads as a number or a truth value."""

    def saved(cell):
        if re.fullmatch(r"-?[\d.]+", cell):
            return f"{float(cell):.15G}"
        assert not cell.startswith(("=", "+", "-", "@"))
        return cell.upper() if cell in ("true", "false") else cell

    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    sheet = io.StringIO()
    csv.writer(sheet, delimiter=delimiter).writerows([*([*map(saved, r)] for r in rows), [""] * 17])
    return sheet.getvalue().encode(encoding)


def essence(job):
    opts = {k: v for k, v in job.opts.items() if k not in ("delay", "runAt", "priority")}
    rank = job.opts.get("band") or job.priority
    return job.name, job.data_text, opts, rank, job.deduplication_id


def in_serving_order(queue):
    return [essence(job) for job in queue.get_jobs(["ready"], ascending=True)]


@pytest.fixture
def copy(connection):
    return connection.queue("copy")


@pytest.mark.parametrize("seed", range(24))
def test_random_jobs_come_back_the_same_and_in_order(caller, queue, copy, seed):
    chance = random.Random(seed)
    is_banded = seed % 4 == 3
    for own in (queue, copy) if is_banded else ():
        own.set_bands(BANDS)

    def add(number, **fixed):
        options = {**chance.choice(OPTIONS), **fixed}
        if is_banded:
            options |= {"band": chance.choice(BANDS)[0], "lifo": False}
        elif chance.random() < 0.2 and not fixed.get("attempts"):
            options["job_id"] = f"own-{number}"
        return queue.add(chance.choice(NAMES), RawJson(chance.choice(DATA)), **options)

    failed = []
    for number in range(chance.randrange(8)):
        failed.append(add(number, attempts=1).id)
        finish_all(queue, failing=True)
    for number in range(10, 10 + chance.randrange(1, 10)):
        add(number, **chance.choice([{}, {}, {"delay": chance.randrange(3600, 3605)}]))

    content = exported(caller, queue="jobs", format=FORMATS[seed % 3 > 0])
    if seed % 3 == 2:
        saved_as = chance.choice([(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
        content = through_a_spreadsheet(content, *saved_as)
    imported = load(caller, content)

    expected = [essence(queue.get_job(job_id)) for job_id in failed] + in_serving_order(queue)
    expected.sort(key=lambda job: job[3] == "rest" if is_banded else job[3])
    assert in_serving_order(copy) == expected
    delayed = [[(essence(job), job.run_at) for job in own.get_delayed()] for own in (queue, copy)]
    assert delayed[0] == delayed[1]
    assert (imported.count, imported.existing) == (sum(queue.counts().values()), 0)


@pytest.mark.parametrize("format", FORMATS)
def test_jobs_added_in_one_millisecond_keep_their_order(caller, queue, copy, format):
    fill(queue, 25)
    jobs = claim(queue, 25)[::-1]
    finish(queue, *(outcomes.failed(job, "boom", "", None) for job in jobs))
    load(caller, exported(caller, state="failed", format=format))
    assert finish_all(copy) == [str(number) for number in range(25)]


def test_copies_hold_their_deduplication_id_until_the_last_has_run(caller, queue, copy):
    for _ in range(3):
        queue.add("sync", deduplication="acme")
        finish_all(queue, failing=True)
    assert load(caller, exported(caller, queue="jobs")).count == 3
    for job in claim(copy, 3):
        assert copy.add("sync", deduplication="acme").state is None
        finish(copy, outcomes.completed(job, None))
    assert copy.add("sync", deduplication="acme").state == "waiting"
    by_hand = '{"name": "sync", "deduplication": "acme"}'
    assert load(caller, by_hand).existing == 1


def test_a_band_that_the_queue_lacks_is_named(caller, queue, copy, connection):
    queue.set_bands(BANDS)
    queue.add("job", band="rest")
    content = exported(caller, queue="jobs")
    assert "a priority in place of a band" in ask(caller, content)
    load(caller, content)
    assert copy.get_job("1").priority == 11
    connection.queue("other").set_bands([("gold", 5)])
    with pytest.raises(BadImport, match="no band 'rest'"):
        load(caller, content, "other")


TREE = {
    "name": "report",
    "children": [
        {"name": "a", "on_failure": "ignore"},
        {"name": "part", "children": [{"name": "b", "job_id": "own"}, {"name": "c"}]},
    ],
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("has_run", [False, True])
def test_a_flow_is_rebuilt(caller, queue, copy, format, has_run):
    queue.add_flow(TREE)
    if has_run:
        finish_all(queue)
    content = exported(caller, queue="jobs", format=format)
    assert "5 jobs are rebuilt as 1 flow" in ask(caller, content)
    assert not copy.exists()
    load(caller, content)
    assert nonzero_counts(copy) == {"waiting": 3, "waiting-children": 2}
    assert copy.get_job(copy.get_job("own").parent.id).name == "part"
    assert [job.name for job in copy.get_jobs() if job.opts.get("idof")] == ["a"]
    assert finish_all(copy)[3:] == ["part", "report"]

    copy.remove_job("own")
    assert (load(caller, content).existing, copy.counts()["waiting"]) == (5, 0)


def test_a_parent_without_all_its_children_is_refused(caller, queue, copy):
    queue.add_flow(TREE)
    content = exported(caller, queue="jobs", q="-name:=c")
    with pytest.raises(BadImport, match="has 1 of its children, not all"):
        load(caller, content)
    assert not copy.exists()
    children = exported(caller, queue="jobs", state="waiting")
    assert "3 jobs will run alone" in ask(caller, children)
    assert load(caller, children).count == 3


def test_a_flow_survives_a_change_of_its_queue_in_the_file(caller, queue, connection):
    queue.add_flow(TREE)
    content = exported(caller, format="csv").replace(b'\n"jobs",', b'\n"moved",')
    load(caller, content.replace(b',"0","0",', b',"0.0","0.0",'), keep_queues=True)
    assert nonzero_counts(connection.queue("moved")) == {"waiting": 3, "waiting-children": 2}
    assert "priority" not in connection.queue("moved").get_job("own").opts


def test_a_flow_that_is_its_own_ancestor_is_refused(caller):
    job = {"queue": "q", "id": "a", "name": "n", "state": "waiting"}
    with pytest.raises(BadImport, match="circle"):
        load(caller, json.dumps(job | {"opts": {"parent": {"id": "a", "queue": "bull:q"}}}))


def test_lines_of_two_queues_are_announced(caller, connection, copy):
    fill(connection.queue("mail"), 2)
    fill(connection.queue("billing"), 1)
    content = exported(caller)
    said = "jobs of 2 queues, and all go into copy: mail (2), billing (1)."
    assert said in ask(caller, content)
    assert said in load(caller, content).notes[0]
    assert copy.counts()["waiting"] == 3


def test_two_queues_that_use_one_id_are_not_merged(caller, connection):
    for name in ("mail", "billing"):
        connection.queue(name).add(name, job_id="order-7")
    with pytest.raises(BadImport, match="Line 2: Line 1 has the same job id"):
        load(caller, exported(caller))


def test_a_flow_across_queues_is_rebuilt_only_in_them(
    caller, caller_for, make_user, node, connection
):
    child = {"name": "child", "queueName": "mail", "opts": {"failParentOnFailure": True}}
    node.flows.add({"name": "parent", "queueName": "jobs", "children": [child]})
    content = exported(caller)
    for name in ("jobs", "mail"):
        connection.queue(name).obliterate()
    with pytest.raises(BadImport, match="keep_queues"):
        load(caller, content, "jobs")
    with pytest.raises((Forbidden, LookupError)):
        load(caller_for(make_user("admin", queues=["jobs"])), content, "jobs", keep_queues=True)
    assert not connection.queue("jobs").exists()

    assert load(caller, content, "jobs", keep_queues=True).count == 2
    assert AuditEntry.objects.filter(action="import_jobs", queue="mail", outcome="done").exists()
    assert finish_all(connection.queue("jobs")) == []
    assert finish_all(connection.queue("mail")) == ["child"]
    assert finish_all(connection.queue("jobs")) == ["parent"]


# As the first release wrote them: newest first, with no count of children.
OLD_LINES = [
    '"id":"p","name":"parent","state":"waiting-children","data":{},"opts":{"jobId":"p"}',
    '"id":"c","name":"child","state":"waiting","data":{},'
    '"opts":{"jobId":"c","parent":{"id":"p","queue":"bull:jobs"}}',
    '"id":"10","name":"second","state":"failed","data":-5,"opts":{"attempts":0}',
    '"id":"9","name":"=first","state":"failed","data":{},"opts":{"attempts":0}',
]
OLD_REST = (
    '"priority":0,"attempts_made":1,"created_at":"2027-01-04T11:00:00.000Z","run_at":null,'
    '"started_at":null,"finished_at":null,"worker":null,"result":null,"error":null,"masked":false'
)


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_of_the_first_release_imports(caller, copy, format):
    lines = [f'{{"queue":"jobs",{line},{OLD_REST}}}\n' for line in OLD_LINES]
    if format == "csv":
        jobs = [json.loads(line) for line in lines]
        lines = ["\ufeff" + ",".join(jobs[0]) + "\r\n"]
        for job in jobs:
            cells = [v if isinstance(v, str) else json.dumps(v) for v in job.values()]
            cells = ["" if c == "null" else re.sub("^(?=[=-])", "'", c) for c in cells]
            lines.append(",".join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\r\n")
    load(caller, "".join(lines))
    assert finish_all(copy) == ["=first", "second", "child", "parent"]


def test_bullmqs_json_of_jobs_imports(caller, node, raw, queue, copy):
    jobs = node.queue("jobs")
    options = {"attempts": 3, "deduplication": {"id": "d"}, "removeOnComplete": 5}
    jobs.add("first", {"n": 1}, options)
    jobs.add("second", "text", {})
    jobs.add("later", {}, {"delay": 3_600_000, "priority": 4, "jobId": "own"})
    assert load(caller, json.dumps(jobs.getJobs(["waiting", "delayed"]), indent=2)).count == 3
    first, second = copy.get_jobs("waiting", ascending=True)
    assert (first.data, first.attempts, first.deduplication_id) == ({"n": 1}, 3, "d")
    assert (first.opts["removeOnComplete"], second.data) == (5, "text")
    later = copy.get_job("own")
    assert (later.priority, later.run_at) == (4, queue.get_job("own").run_at)

    load(caller, json.dumps(raw.hgetall(queue.key("1")), indent=2), "from-hash")
    assert copy.connection.queue("from-hash").get_job("1").data == {"n": 1}


@pytest.mark.parametrize(
    "content",
    [
        '{\n  "name": "a",\n  "data": {"s": "}{"}\n}\n',
        '{\r\n"name": "a", "data": {"s": "}{"}},\r\n',
        'sep=;\r\n Name ; Data \r\n\r\n a ;"{""s"": ""}{""}"\r\n;\r\n',
        'Jobs to add\n\nname, data, lifo\na, "{""s"": ""}{""}", FALSE',
    ],
    ids=["pretty", "comma", "semicolons", "title"],
)
def test_one_job_as_people_write_it(caller, copy, content):
    assert load(caller, content).count == 1
    assert (copy.get_job("1").name, copy.get_job("1").data) == ("a", {"s": "}{"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('name,data\n"a\nb",{}\nc,{x}', "Line 4: data: Not valid JSON"),
        ("name,data\na,{},7", "Line 2: A cell has no column"),
        ('name,data\na,"{', "Line 2: Not valid CSV"),
        ("name,priorty\na,1", "Unknown argument 'priorty'"),
        ("name,data,Data\na,1,2", "two columns called 'data'"),
        ("id,state,name,data\n1,failed,a,", "data is missing"),
        ('name,data\na,"""' + "x" * 32_766 + '"', "spreadsheet has cut it short"),
        ("name,data,priority\na,{},1\nTotal,,1", "Line 3: This looks like a footer"),
        ("user,city\n7,Köln", "column called name"),
        (b"PK\x03\x04\xff", "workbook"),
        ('{\n"name": "a",\n"data": }', "Line 1: Not valid JSON.*2 further down"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_explained(caller, copy, content, message):
    with pytest.raises(ValueError, match=message):
        load(caller, content)
    assert not copy.exists()


EVERY_OPTION = {
    "name": "job",
    "job_id": "own",
    "deduplication": "d",
    "run_at": datetime(2040, 1, 1, tzinfo=UTC).isoformat(),
    "priority": 3,
    "attempts": 4,
    "timeout_ms": 5000,
    "backoff_ms": 2000,
    "backoff_type": "exponential",
    "backoff_jitter": 0.5,
    "result_ttl_ms": 60_000,
    "remove_on_complete": True,
    "remove_on_fail": {"count": 7, "age_ms": 9000},
    "keep_logs": 10,
    "stack_trace_limit": 2,
    "size_limit": 100,
}
STORED = {
    "jobId": "own",
    "de": {"id": "d"},
    "runAt": 2208988800000,
    "priority": 3,
    "attempts": 4,
    "timeout": 5000,
    "backoff": {"type": "exponential", "delay": 2000, "jitter": 0.5},
    "resultTtl": 60_000,
    "removeOnComplete": True,
    "removeOnFail": {"count": 7, "age": 9},
    "kl": 10,
    "stackTraceLimit": 2,
    "sizeLimit": 100,
}


def test_every_way_of_adding_takes_the_same_options(
    caller, connection, token_client, administrator
):
    rest = token_client(administrator)
    rest.post("/api/v1/queues/one/jobs", EVERY_OPTION, "application/json")
    rest.post("/api/v1/queues/list/jobs", [EVERY_OPTION], "application/json")
    rest.post("/api/v1/queues/flow/flows", EVERY_OPTION, "application/json")
    load(caller, json.dumps(EVERY_OPTION), "json")
    sheet = io.StringIO()
    cells = [v if isinstance(v, str) else json.dumps(v) for v in EVERY_OPTION.values()]
    csv.writer(sheet).writerows([EVERY_OPTION, cells])
    load(caller, sheet.getvalue(), "csv")
    shown = rest.get("/api/v1/queues/one/jobs/own").content
    load(caller, shown, "shown")
    for name in ("one", "list", "flow", "json", "csv", "shown"):
        assert connection.queue(name).get_job("own").opts == STORED, name


def test_a_line_written_by_hand_may_name_its_queue(caller, connection):
    content = "name,queue\na,copy\nb,mail\nc,\nd,mail"
    with pytest.raises(BadImport, match=r"Lines 3 and 5: This job is for 'mail'\. [^:]*$"):
        load(caller, content)
    assert load(caller, content, keep_queues=True).count == 4
    for name in ("copy", "mail"):
        assert nonzero_counts(connection.queue(name)) == {"waiting": 2}
