"""The class of the exception behind each of a job's traces, as our workers store it.

A class is filed under a checksum of its trace, or of the reason where no trace is kept. Other
workers add and drop traces without knowing of this field, so a position would soon be wrong.
"""

import zlib
from collections.abc import Mapping

from queuecore.model import jsontext

FIELD = "ext.errorClasses"
MAX_LENGTH = 200


def class_path(kind: type[BaseException]) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"[-MAX_LENGTH:]


def find(fields: Mapping[str, str], trace: str) -> str | None:
    """The class's path; empty if no exception was behind the failure; None if it is not known."""
    path = FIELD in fields and jsontext.load_object(fields[FIELD]).get(_checksum(trace))
    return path if isinstance(path, str) else None


def updated(fields: Mapping[str, str], traces: list[str], path: str | None) -> str:
    """The field's new value, for a job whose last trace has just been raised by `path`."""
    stored = jsontext.load_object(fields.get(FIELD))
    kept = {key: stored[key] for key in map(_checksum, traces[:-1]) if key in stored}
    if path is not None:
        kept[_checksum(traces[-1])] = path
    return jsontext.dump_text(kept)


def _checksum(trace: str) -> str:
    return f"{zlib.crc32(trace.encode(errors='replace')):08x}"
