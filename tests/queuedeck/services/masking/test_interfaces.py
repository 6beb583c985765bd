"""What a viewer gets from each interface, for a job with secrets in every field."""

import itertools
import json

from django.urls import reverse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from queuecore import Job, Worker
from queuecore.model.masking import MASK, JobMask, Rules
from queuedeck.services.queries.search import count_jobs
from tests.queuedeck.services.masking.corpus import SECRETS
from tests.queuedeck.services.queries.helpers import pages, store

DATA = {
    "headers": ["Authorization: Bearer Zq7-header"],
    "env": "A=1\nDB_PASSWORD=Zq7-dotenv",
    "odbc": "Server=x; Password = Zq7-odbc;",
    "argv": ["--password", "Zq7-argument"],
    "pair": {"value": "Zq7-pair", "name": "DB_PASSWORD"},
    "otp_code": "Zq7-otp",
    "url": "postgres://app:Zq7-url@db/shop",
    "again": "Zq7-url",
}


def test_no_interface_shows_a_viewer_a_secret(
    viewer, token_client, session_client, queue, redis_url, prefix
):
    def fail(job):
        job.log("using Zq7-dotenv and X-Api-Key: Zq7-log")
        job.update_progress({"at": "Zq7-pair"})
        raise ValueError("Zq7-odbc refused, sent Authorization: Bearer Zq7-error")

    queue.add("sync", DATA, opts={"deduplication": {"id": "sync-Zq7-otp"}})
    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", fail)
    worker.run(burst=True)
    queue.upsert_job_scheduler("nightly", every=60, data=DATA, opts={"note": "Zq7-pair"})

    api, browser = token_client(viewer), session_client(viewer)
    paths = ("jobs/1", "jobs/1/logs", "events", "schedulers/nightly")
    answers = [api.get(f"/api/v1/queues/jobs/{path}") for path in paths]
    for path in ("jobs?q=refused", "jobs/export", "jobs/export?format=csv"):
        answers.append(api.get(f"/api/v1/{path}"))
    for command in ({"cmd": "getJob", "jobId": "1"}, {"cmd": "getJobSchedulers"}):
        body = {"queue": "jobs", **command}
        answers.append(api.post("/api/v1/commands", body, content_type="application/json"))
    answers.append(browser.get(reverse("queuedeck:job", args=["jobs", "1"])))
    answers.append(browser.get("/admin/queuedeck/job/?q=refused"))
    for answer in answers:
        text = answer.getvalue().decode()
        assert answer.status_code == 200, text
        assert MASK in text, answer.request["PATH_INFO"]
        assert "Zq7" not in text, answer.request["PATH_INFO"]
    assert answers[0].json()["deduplication_id"] == f"sync-{MASK}"


def test_a_secret_of_any_field_is_masked_in_the_others():
    fields = {
        "data": {"a": "from-result-1", "b": "from-options-1", "token": "from-data-1", "n": 123456},
        "returnvalue": {"api_key": "from-result-1", "pin": 123456, "c": "from-data-1"},
        "opts": {"secret": "from-options-1", "d": "from-data-1"},
    }
    mask = JobMask(Job("q", "1", {name: json.dumps(v) for name, v in fields.items()}), Rules())
    for text in (mask.data, mask.result, mask.opts):
        assert set(json.loads(text).values()) == {MASK}


def test_a_short_secret_does_not_hide_words_that_happen_to_hold_it():
    data = {"password": "name", "cvv": "123", "name": "rename", "count": 123, "same": "name"}
    masked = json.loads(Rules().mask(json.dumps(data)))
    assert masked == {**data, "password": MASK, "cvv": MASK, "same": MASK}


def test_an_empty_password_hides_nothing():
    mask = JobMask(Job("q", "1", {"data": '{"password": "", "url": "amqp://a:@b"}'}), Rules())
    assert mask.scrub("Logging error") == "Logging error"


queues = (f"q{number}" for number in itertools.count())
secrets = st.text("QXZ789", min_size=11, max_size=20).map(lambda text: f"Q7{text}")
TERMS = ["{}", "-{}", "error:{}", "-error:{}", "data.v:*{}*", "-data.again:{}*", '"={}"', "keep {}"]


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.sampled_from(SECRETS), secrets, secrets, st.sampled_from(TERMS), st.integers(1, 22))
def test_a_search_answers_the_same_for_a_right_and_a_wrong_guess(
    caller, raw, connection, case, right, wrong, term, length
):
    answers = []
    for secret in (right, wrong):
        data = json.dumps({"v": case, "again": "§"}, ensure_ascii=False).replace("§", secret)
        job = {"data": data, "failedReason": f"refused {secret} today"}
        store(raw, connection.queue(name := next(queues)), {"x": job, "y": {}})
        q = term.format(right[:length])
        steps = pages(caller, q, queue=name, seconds=0)
        answers.append([([job.id for job in step.jobs], step.scanned) for step in steps])
        answers[-1].append(count_jobs(caller, q, name, seconds=60).count)
    assert answers[0] == answers[1], (case, q)
