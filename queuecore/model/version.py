"""The release. Queues that we create record it in `meta.version`."""

from importlib.metadata import version

VERSION = version("queuedeck")
