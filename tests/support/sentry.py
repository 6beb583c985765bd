"""Real sentry-sdk 2 or 3 in another process, with a transport that writes events to a file."""

import json
import os

from tests.support import ROOT

# What goes on PYTHONPATH for each major version.
PATHS = {"2": ROOT / ".tools" / "sentry2", "3": ""}


def init(path, **options):
    import sentry_sdk

    class ToFile(sentry_sdk.Transport):
        """Like the real one, it loses what a process that ends has not flushed."""

        unsent = []

        def capture_envelope(self, envelope):
            if event := envelope.get_event():
                self.unsent.append((os.getpid(), {**event, "version": sentry_sdk.VERSION}))

        def flush(self, *_, **__):
            unsent, self.unsent[:] = self.unsent[:], []
            with open(path, "a") as file:
                file.writelines(f"{json.dumps(one)}\n" for pid, one in unsent if pid == os.getpid())

    sentry_sdk.init("http://key@localhost/1", transport=ToFile(), **options)


def read_events(path, version):
    events = [json.loads(line) for line in path.read_text().splitlines()]
    assert {event["version"][0] for event in events} == {version}
    return events
