"""The WSGI application of the standalone site."""

import gc
from typing import Any

import django
from django.core.handlers.wsgi import WSGIHandler
from django.urls import get_resolver

from queuedeck.site.config import standalone_site


class Application(WSGIHandler):
    def __call__(self, environ: Any, start_response: Any) -> Any:
        if (site := standalone_site()) and site.public_url:
            site.public_url.rewrite(environ)
        return super().__call__(environ, start_response)


django.setup(set_prefix=False)
application = Application()
# Import every view now, not during the first request.
get_resolver().reverse_dict  # noqa: B018
# All of that stays for good, so no request need wait while the collector walks it.
gc.freeze()
