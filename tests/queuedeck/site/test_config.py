"""The standalone site's Django settings agree with Queuedeck's own."""

import pytest

from queuedeck.conf import get_config
from queuedeck.site.config import request_bytes


@pytest.mark.parametrize("text", ["", "100000000", "100,000,000", "100_000_000"])
def test_django_takes_as_large_a_body_as_we_do(settings, monkeypatch, text):
    monkeypatch.setenv("QUEUEDECK_MAX_REQUEST_BYTES", text)
    settings.QUEUEDECK = {}
    assert request_bytes({}) == get_config().max_request_bytes
