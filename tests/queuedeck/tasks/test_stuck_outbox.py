"""Stuck outbox entries in REST, the console and the admin."""

import pytest
from django.db import transaction
from django.urls import reverse

from queuedeck.jobs import get_queue
from queuedeck.models.outbox import OutboxEntry
from tests.api.client import Api
from tests.queuedeck.tasks.test_outbox import total

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def queue(shop):
    return get_queue("mail")


@pytest.fixture
def api(token_client, administrator):
    return Api(token_client(administrator))


def refuse(queue, count=1, name="send"):
    with transaction.atomic():
        return [queue.add(name, {"password": "hunter22", "n": n}, band="vip") for n in range(count)]


def test_an_entry_is_seen_retried_and_audited(api, queue):
    [job] = refuse(queue)
    [entry] = api.get("/outbox")["results"]
    assert (entry["queue"], entry["job_count"], "no band" in entry["error"]) == ("mail", 1, True)
    assert entry["created_at"] < entry["retry_at"]
    [shown] = api.get(entry["url"])["jobs"]
    assert (shown["id"], shown["name"], "hunter22" in shown["data"]) == (job.id, "send", False)
    assert "no band" in str(api.post(f"{entry['url']}/retry", {}, 409))
    queue.set_bands([("vip", 10)])
    assert api.post(f"{entry['url']}/retry")["count"] == 1
    assert (total(queue), api.get("/outbox")["results"]) == (1, [])
    api.get(entry["url"], 404)
    history = api.get(f"/queues/mail/jobs/{job.id}")["history"]
    assert [one["action"] for one in history] == ["retry_outbox_entry"]


def test_all_of_a_queue_are_paged_and_retried(api, queue):
    refuse(queue, 5)
    refuse(get_queue("other"))
    first = api.get("/outbox", queue="mail", limit=3)
    assert [len(page["results"]) for page in (first, api.get(first["next"]))] == [3, 2]
    assert "still holds 5 jobs" in api.post("/queues/mail/outbox/retry")["detail"]
    queue.set_bands([("vip", 10)])
    assert api.post("/queues/mail/outbox/retry")["count"] == 5
    assert (total(queue), OutboxEntry.objects.count()) == (5, 1)


def test_discarding_all_takes_only_what_was_confirmed(api, queue):
    refuse(queue, 2)
    question = api.post("/confirmations", {"action": "discard_outbox", "queue": "mail"})
    refuse(queue, name="later")
    confirmed = {"confirmation": question["confirmation"]}
    assert (question["count"], api.post("/queues/mail/outbox/discard", confirmed)["count"]) == (
        2,
        2,
    )
    assert [entry["jobs"][0]["name"] for entry in api.get("/outbox")["results"]] == ["later"]


def test_every_interface_works_while_redis_is_away(
    api, shop, deck, tmp_path, session_client, administrator
):
    deck(REDIS_URL=f"unix://{tmp_path}/none", REDIS_RETRY_FOR=0)
    refuse(get_queue("mail"), 3, "<b>send</b>")
    client, admin = session_client(administrator), reverse("admin:queuedeck_outboxentry_changelist")
    for url in (reverse("queuedeck:outbox"), admin):
        html = client.get(url).content.decode()
        assert ("&lt;b&gt;send" in html, "<b>send" in html, "hunter22" in html) == (1, 0, 0)
    first, second, third = api.get("/outbox")["results"]
    api.post(f"{first['url']}/retry", {}, 503)
    api.delete(first["url"])
    dialog = reverse("queuedeck:action", args=["discard_outbox_entry", "mail", second["id"]])
    asked = client.get(dialog).context["preview"]["asked"]
    client.post(dialog, {"asked": asked})
    ticked = {
        "action": "discard_outbox_entry",
        "index": 0,
        "_selected_action": f"mail/{third['id']}",
    }
    asked = client.post(admin, ticked).context["previews"][0]["asked"]
    client.post(admin, {**ticked, "confirm": "yes", "asked": asked})
    assert not OutboxEntry.objects.exists()


def test_scopes_and_the_hook_hide_entries(queue, deck, make_user, token_client, api):
    refuse(queue, name="secret")
    refuse(queue)
    refuse(get_queue("other"))
    secret, _, other = api.get("/outbox")["results"]
    deck(AUTHORIZE=lambda user, permission, queue, job: job is None or job.name != "secret")
    limited = Api(token_client(make_user("admin", ["mail"])))
    assert [entry["jobs"][0]["name"] for entry in limited.get("/outbox")["results"]] == ["send"]
    for url in (secret["url"], other["url"], other["url"].replace("/other/", "/mail/")):
        limited.delete(url, 404)
    assert limited.post("/queues/mail/outbox/discard")["count"] == 1
    assert OutboxEntry.objects.count() == 2


def test_the_id_of_a_deduplicated_add_opens_the_other_job(
    api, queue, session_client, administrator
):
    first = queue.add("send", deduplication="d")
    with transaction.atomic():
        given = queue.add("send", deduplication="d").id
    assert api.get(f"/queues/mail/jobs/{given}")["id"] == first.id
    page = session_client(administrator).get(reverse("queuedeck:job", args=["mail", given]))
    assert page.status_code == 200
