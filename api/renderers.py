"""Writes answers as JSON in which job data keeps its spelling."""

from typing import Any

from rest_framework.renderers import BaseRenderer

from queuedeck import exactjson


class ExactJsonRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> bytes:
        return b"" if data is None else exactjson.render(data).encode()
