"""Pages and the admin refuse a large form from its headers, before anything parses it."""

import io

import pytest
from django.test import Client

MIB = 1024 * 1024
MULTIPART = "multipart/form-data; boundary=x"
FORMS = ["/actions/add_job/jobs/~", "/admin/queuedeck/job/add/", "/admin/queuedeck/job/"]


class Unread(io.RawIOBase):
    def readinto(self, buffer):
        raise AssertionError("The body was read.")


def post(user, path, size, content_type=MULTIPART):
    client = Client(enforce_csrf_checks=True)
    client.cookies["csrftoken"] = "a" * 32
    if user:
        client.force_login(user)
    stated = {"CONTENT_LENGTH": str(size), "CONTENT_TYPE": content_type, "wsgi.input": Unread()}
    return client.generic("POST", path, **stated).status_code


@pytest.mark.parametrize("path", [*FORMS, "/time-zone", "/jobs"])
def test_whoever_could_not_use_it_is_refused(viewer, queue, path):
    queue.add("job")
    assert post(viewer, path, 60 * MIB) == 403
    assert post(None, path, 60 * MIB) in (302, 403)


@pytest.mark.parametrize("path", FORMS)
def test_a_form_past_a_limit_is_refused(administrator, path):
    assert post(administrator, path, 65 * MIB) == 413
    assert post(administrator, path, 5 * MIB, "application/x-www-form-urlencoded") == 413


def test_the_api_does_not_look_for_a_csrf_token_in_a_large_form(viewer):
    assert post(viewer, "/api/v1/queues/jobs/jobs", 60 * MIB) == 413
