"""A job's headers and its trace, on its page, in the admin and over REST."""

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.urls import reverse

from queuedeck.conf import get_config
from tests.api.client import Api

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
HEADERS = {"tenant": "<i>acme</i>", "Authorization": "Bearer hunter2-secret", "user": {"id": 7}}


@pytest.fixture
def api(token_client, administrator):
    return Api(token_client(administrator))


def test_headers_are_masked_and_the_trace_is_linked(
    queue, deck, api, session_client, administrator
):
    deck(TRACE_URL='https://traces.example/?q={"id":"{trace_id}"}')
    context = f'{{"traceparent": "00-{TRACE}-00f067aa0ba902b7-01"}}'
    job = api.add(headers=HEADERS, opts={"tm": context}, data={"note": "hunter2-secret"})
    assert queue.get_job(job["id"]).headers == HEADERS
    job = api.get(f"/queues/jobs/jobs/{job['id']}")
    assert (job["headers"]["tenant"], job["headers"]["user"]) == ("<i>acme</i>", '{"id": 7}')
    url = f'https://traces.example/?q={{"id":"{TRACE}"}}'
    assert job["trace"] == {"id": TRACE, "sampled": True, "url": url}
    assert "hunter2" not in str(job)
    for page in (
        reverse("queuedeck:job", args=["jobs", job["id"]]),
        reverse("admin:queuedeck_job_change", args=[f"jobs/{job['id']}"]),
    ):
        html = session_client(administrator).get(page).content.decode()
        assert ">Headers<" in html and "&lt;i&gt;acme" in html and "hunter2" not in html
        assert f'href="{url.replace(chr(34), "&quot;")}"' in html


def test_what_another_producer_wrote_there_breaks_nothing(queue, api, raw):
    job = queue.add("job")
    opts = '{"headers": [1], "tm": "{\\"traceparent\\": \\"javascript:alert(1)\\"}"}'
    raw.hset(f"{queue.prefix}:jobs:{job.id}", "opts", opts)
    shown = api.get(f"/queues/jobs/jobs/{job.id}")
    assert (shown["headers"], shown["trace"]) == ({}, None)


@pytest.mark.parametrize("url", ["https://traces.example/", "javascript:{trace_id}"])
def test_a_wrong_trace_url_is_refused(deck, url):
    with pytest.raises(ImproperlyConfigured, match="TRACE_URL"):
        deck(TRACE_URL=url)
        get_config()
