"""Static files: joined, named by content, compressed once, and cached by browsers for good."""

import hashlib
import os
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.core.management import call_command
from whitenoise.storage import CompressedManifestStaticFilesStorage  # type: ignore[import-untyped]

from queuedeck.site.datadir import DataDir
from queuedeck.templatetags.queuedeck_assets import BUNDLES

# Large, and used by no page.
UNUSED = ["*.map", "redoc", "rest_framework", "i18n"]


class Storage(CompressedManifestStaticFilesStorage):  # type: ignore[misc]
    # Django's own patterns also follow source map comments, and fail where no map is shipped.
    patterns = (("*.css", (r"""(?P<matched>url\(['"]{0,1}\s*(?P<url>.*?)["']{0,1}\))""",)),)
    joins_bundles = True

    def post_process(self, paths: dict[str, Any], **options: Any) -> Any:
        for bundle, parts in BUNDLES.items():
            joined = b"\n".join(Path(self.path(part)).read_bytes() for part in parts)
            Path(self.path(bundle)).write_bytes(joined)
            paths[bundle] = (self, bundle)
        return super().post_process(paths, **options)


def collect_static(data: DataDir) -> None:
    """Collect again only if a file has changed since the last start."""
    stamp = data.path / "static.stamp"
    digest = hashlib.sha256(repr(BUNDLES).encode())
    for finder in finders.get_finders():
        for name, storage in finder.list(UNUSED):
            found = os.stat(storage.path(name))
            digest.update(f"{name} {found.st_size} {found.st_mtime_ns}\n".encode())
    with data.lock("static"):
        if data.static.exists() and stamp.exists() and stamp.read_text() == digest.hexdigest():
            return
        call_command("collectstatic", interactive=False, verbosity=0, ignore_patterns=UNUSED)
        stamp.write_text(digest.hexdigest())
