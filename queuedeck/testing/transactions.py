"""Whether the transactions in which a job was added still stand."""

from typing import Any

from queuedeck.enqueue import databases


class Commit:
    def __init__(self) -> None:
        database = databases.open_transaction()
        is_atomic = database and database.in_atomic_block
        opened = [database, *databases.other_transactions(database)] if is_atomic else []
        self._callbacks = [_Callback(one) for one in opened]

    @property
    def stands(self) -> bool:
        return all(callback.stands for callback in self._callbacks)


class _Callback:
    """A TestCase never commits. But a rollback, also to a savepoint, drops an `on_commit`."""

    def __init__(self, database: Any) -> None:
        self._database = database
        self._seen_in: object = None
        database.on_commit(self)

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
