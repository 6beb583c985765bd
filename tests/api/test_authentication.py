from datetime import timedelta

from django.test import Client
from django.utils import timezone

from tests.api.client import Api

PAUSE = "/api/v1/queues/jobs/pause"


def bearer(secret):
    return Api(Client(headers={"Authorization": f"Bearer {secret}"}))


def test_no_token_and_a_bad_one_get_a_challenge(deck):
    for caller in (Api(Client()), bearer("qd_guess"), bearer("")):
        response = caller.send("GET", "/queues")
        assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
        assert response.json()["code"] == "not_authenticated"


def test_a_token_works_until_it_is_revoked(api):
    made = api.post("/tokens", {"name": "deploy"}, 201)
    assert bearer(made["secret"]).get("/capabilities")["user"] == "boss"
    assert made["secret"] not in api.send("GET", "/tokens").text
    api.delete(made["token"]["url"])
    assert "revoked" in bearer(made["secret"]).get("/capabilities", 401)["detail"]
    assert [row["status"] for row in api.everything("/tokens", limit=1)] == ["active", "revoked"]


def test_an_expired_token_does_not_fall_back_to_the_session(session_client, token_for, viewer):
    expired = token_for(viewer, expires_at=timezone.now() - timedelta(seconds=1))
    signed_in = Api(session_client(viewer))
    signed_in.get("/queues")
    signed_in.expect(401, "GET", "/queues", headers={"Authorization": f"Bearer {expired}"})


def test_a_session_needs_the_csrf_token_to_change_anything(operator, queue):
    queue.add("work")
    client = Client(enforce_csrf_checks=True)
    client.force_login(operator)
    assert client.post(PAUSE).json()["code"] == "csrf_failed"
    assert not queue.is_paused()
    client.get("/api/v1/docs")
    token = {"X-CSRFToken": client.cookies["csrftoken"].value}
    assert client.post(PAUSE, headers=token | {"Origin": "http://other.test"}).status_code == 403
    answer = client.post(PAUSE, {"reason": "Now"}, "application/json", headers=token)
    assert answer.json()["paused"] is True


def test_a_token_needs_no_csrf_token(operator, token_for, queue):
    queue.add("work")
    headers = {"Authorization": f"Bearer {token_for(operator)}"}
    assert Client(enforce_csrf_checks=True).post(PAUSE, headers=headers).status_code == 200


def test_a_refusal_does_not_depend_on_the_body(api_for, viewer):
    for body in ("{not json", [7], {"name": "a"}):
        api_for(viewer).post("/queues/jobs/jobs", body, 403)


def test_capabilities_and_offered_actions_follow_the_role(api, api_for, operator, deck):
    job = api.add()
    allowed = api_for(operator).get("/capabilities")
    assert "retry" in allowed["permissions"]
    assert "delete" not in allowed["permissions"]
    assert api_for(operator).get(job["url"])["actions"] == ["cancel_job", "reschedule_job"]
    deck(READ_ONLY=True)
    assert api_for(operator).get("/capabilities")["permissions"] == ["view"]
    assert api.post(f"{job['url']}/cancel", status=403)["code"] == "read_only"


def test_answers_are_not_cached(api):
    assert api.send("GET", "/queues")["Cache-Control"] == "no-store"
