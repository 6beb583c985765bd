"""Pages, the admin, REST, search and the command line read a value in the same way."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, load_command_class
from django.urls import reverse
from playwright.sync_api import expect

from queuecore.errors import InvalidInput
from queuecore.ops.inspect.search.query import parse
from queuedeck.conf import get_config
from queuedeck.services.actions import all_actions
from queuedeck.services.fields import DateTimeField, IntegerField, PriorityField
from queuedeck.services.forms import Subject
from queuedeck.services.forms.fields import ParsedField
from queuedeck.templatetags.queuedeck_links import action_url, link
from tests.api.world import QUEUE, build_world, target_of
from tests.dashboard.helpers import said, submit
from tests.forms import FORMS

NOW = datetime(2030, 1, 31, 9, tzinfo=UTC)


@pytest.fixture
def web(session_client, administrator, queue):
    queue.add("first")
    return session_client(administrator)


@pytest.fixture(params=["page", "admin"])
def add_job(request, web):
    def add(**fields):
        if request.param == "page":
            return submit(web, "add_job", "jobs", name="n", **fields)
        form = {"queue_name": "jobs", "name": "n", "confirm": "yes", **fields}
        return web.post(reverse("admin:queuedeck_job_add"), form)

    return add


def test_forms_take_ordinary_spellings(add_job, queue):
    add_job(delay_ms="1h30", timeout_ms="PT15M", backoff_ms="2 hrs", attempts="1,000")
    opts = queue.get_job("2").opts
    assert (opts["delay"], opts["timeout"], opts["attempts"]) == (5_400_000, 900_000, 1000)
    assert opts["backoff"]["delay"] == 7_200_000


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"delay_ms": "3M"}, "could mean months or minutes"),
        ({"attempts": "10.000"}, "could mean 10 or 10000"),
        ({"priority": "10.000"}, "could mean 10 or 10000"),
        ({"data": '{"7": "a", "7": "b"}'}, "the key '7' twice"),
        ({"opts": '{"runAt": 1893456000}'}, "is in 1970"),
    ],
)
def test_forms_refuse_what_they_could_misread(add_job, queue, fields, cause):
    answer = add_job(**fields)
    assert (answer.status_code, queue.get_job("2")) == (400, None)
    assert cause in said(answer)


def test_a_form_that_comes_back_shows_what_it_read(add_job):
    text = said(add_job(delay_ms="1h30", priority="High", attempts="x"))
    assert "Read as 1 hour 30 minutes" in text
    assert "Read as priority 20" in text


def test_every_typed_field_of_every_form_uses_a_parser(connection, raw, administrator, caller, rf):
    world = build_world(connection, raw, administrator)
    checked = set()
    for name, form_class in FORMS.items():
        action = all_actions()[name]
        form = form_class(Subject(rf.get("/"), caller, action, QUEUE, target_of(name, world)), {})
        for argument in action.arguments.values():
            field = form.fields.get(argument.field_name)
            if isinstance(argument, IntegerField | DateTimeField | PriorityField) and field:
                assert isinstance(field, ParsedField) or field.widget.is_hidden, (name, argument)
                checked.add(name)
    assert {"add_job", "clean_queue", "save_scheduler", "create_token"} <= checked


@pytest.mark.parametrize("where", ["page", "admin"])
def test_the_reading_follows_the_typing(signed_in, administrator, queue, where):
    queue.add("first")
    page = signed_in(administrator)
    if where == "page":
        page.goto(action_url("save_scheduler", "jobs"))
    else:
        page.goto(reverse("admin:queuedeck_scheduler_add"))
    page.get_by_text("Its jobs, start, end and limit").click()
    page.fill("[name=start]", "2030-07-01T09:00")
    page.fill("[name=tz]", "são paulo")
    expect(page.locator("output[for=field-tz]")).to_have_text(
        "Read as America/Sao_Paulo (UTC-03:00)"
    )
    expect(page.locator("output[for=field-start]")).to_have_text(
        "Read as Monday 1 July 2030, 09:00 America/Sao_Paulo (UTC-03:00)"
    )


def test_a_scheduler_on_est_can_be_edited_but_not_made(web, queue):
    queue.upsert_job_scheduler("old", "0 9 * * *", tz=ZoneInfo("EST"))
    fields = {"mode": "time", "pattern": "0 10 * * *", "tz": "EST"}
    submit(web, "save_scheduler", "jobs", "old", **fields)
    saved = queue.get_job_scheduler("old")
    assert (saved.pattern, saved.tz) == ("0 10 * * *", "EST")
    refused = submit(web, "save_scheduler", "jobs", scheduler_id="new", **fields)
    assert "America/New_York" in said(refused)
    assert queue.get_job_scheduler("new") is None


def test_a_browser_that_chose_est_still_searches(web):
    web.cookies["queuedeck_zone"] = "EST"
    assert "first" in said(web.get(link("jobs", q="after:2020-01-01")))


def test_rest_reads_text_alike(token_client, administrator, queue):
    api = token_client(administrator)

    def add(body):
        return api.post("/api/v1/queues/jobs/jobs", body, content_type="application/json")

    add({"name": "n", "run_at": "2030-01-31 09:00:00 UTC", "priority": "High"})
    assert (queue.get_job("1").run_at, queue.get_job("1").priority) == (NOW, 20)
    assert "needs a colon" in add({"name": "n", "run_at": "2030-01-31T09.30Z"}).text
    assert "twice" in add('{"name": "n", "data": {"7": "a", "7": "b"}}').text
    assert api.get("/api/v1/jobs?zone=Istanbul").status_code == 200
    assert "America/New_York" in api.get("/api/v1/jobs?zone=EST").text
    assert "could mean 10 or 10000" in api.get("/api/v1/jobs?limit=10.000").text


@pytest.mark.parametrize(
    "typed", ["1h30m", "1h30", "90min", "PT90M", "01:30:00", "5400s", "2030-01-31 07:30:00 UTC"]
)
def test_search_reads_ages_and_times_alike(typed):
    (term,) = parse(f"after:{typed}", NOW).terms
    assert term.low == (NOW - timedelta(minutes=90)).timestamp() * 1000


def test_search_reads_numbers_alike():
    assert parse("priority:High attempts:>1,000") == parse("priority:20 attempts:>1000")
    for query, cause in [("after:3M", "months"), ("data.total:>10.000", "10 or 10000")]:
        with pytest.raises(InvalidInput, match=cause):
            parse(query)


def test_the_command_line_and_the_environment_read_alike(monkeypatch, settings):
    parser = load_command_class("queuedeck", "queuedeck_worker").create_parser("manage.py", "w")
    flags = parser.parse_args(["--lease", "1m30", "--grace", "2.5", "--max-jobs", "10,000"])
    assert (flags.lease, flags.grace, flags.max_jobs) == (90, 2.5, 10_000)
    with pytest.raises(CommandError, match="months or minutes"):
        parser.parse_args(["--grace", "3M"])

    monkeypatch.setenv("QUEUEDECK_LONG_RUNNING_SECONDS", "15 min")
    settings.QUEUEDECK = {}
    assert get_config().long_running_seconds == 900
    monkeypatch.setenv("QUEUEDECK_LONG_RUNNING_SECONDS", "10.000")
    settings.QUEUEDECK = {}
    with pytest.raises(ImproperlyConfigured, match="10 or 10000"):
        get_config()
    monkeypatch.undo()
