"""A quick start for the `queuedeck` script. Most of a short command's time goes on imports."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

# DRF loads whichever of these are installed, for features that Queuedeck does not use.
OPTIONAL_FOR_DRF = ("django.contrib.postgres", "markdown", "pygments", "requests", "yaml")


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports, whose objects all stay. The collector is spared them afterwards too."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def import_drf_alone() -> None:
    """Anything else can still import those packages, once this has returned."""
    hidden = [name for name in OPTIONAL_FOR_DRF if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("rest_framework.serializers")
    finally:
        for name in hidden:
            del sys.modules[name]
