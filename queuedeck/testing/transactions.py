"""Whether the transaction in which a job was added still stands."""

from queuedeck.enqueue import outbox


class Commit:
    """A TestCase never commits. But a rollback, also to a savepoint, drops an `on_commit`."""

    def __init__(self) -> None:
        database = outbox.open_transaction()
        self._database = database if database and database.in_atomic_block else None
        self._seen_in: object = None
        if self._database:
            self._database.on_commit(self)

    def __call__(self) -> None:
        self._database = None

    @property
    def stands(self) -> bool:
        if not self._database:
            return True
        callbacks = self._database.run_on_commit  # A rollback puts another list in its place.
        if callbacks is not self._seen_in and any(one[1] is self for one in reversed(callbacks)):
            self._seen_in = callbacks
        return callbacks is self._seen_in
