import re

from django.urls import reverse

from queuedeck.models import Token


def test_reloading_the_new_token_makes_no_second_one(session_client, viewer):
    client, url = session_client(viewer), reverse("admin:queuedeck_token_add")

    def opened():
        form_id = re.search(r'name="form_id" value="(\w+)"', client.get(url).text)[1]
        return {"confirm": "yes", "name": "ci", "form_id": form_id}

    form = opened()
    secret = re.search(r"qd_[\w-]{40,}", client.post(url, form).text)[0]
    reloaded = client.post(url, form, follow=True).text
    assert "sent already" in reloaded
    assert secret not in reloaded
    assert Token.objects.get().digest == Token.hash(secret)
    client.post(url, opened())
    assert Token.objects.count() == 2
