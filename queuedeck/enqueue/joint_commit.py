"""A job that is added in transactions on several databases follows all of them.

Its entry is written to one, and held there until the others have committed. Django tells of a
rollback only by dropping the callbacks, as it also does after one of them has raised. An entry
that is left in doubt is neither sent nor deleted: it waits for an operator.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from django.db.models.functions import Now

from queuedeck.models.outbox import OutboxEntry

HELD_FOR = timedelta(days=36_500)


def held_fields(others: Sequence[Any]) -> dict[str, Any]:
    names = " and ".join(repr(other.alias) for other in others)
    error = (
        f"It was also added in a transaction on {names}, which is not known to have committed. "
        "Retry the entry if that did, and discard it if that rolled back."
    )
    return {"retry_at": Now() + HELD_FOR, "error": error}


class JointCommit:
    """`prepare` is called once the others have committed, and its result once `database` has."""

    def __init__(
        self,
        database: Any,
        others: Sequence[Any],
        row: OutboxEntry | None,
        prepare: Callable[[], Callable[[], None]],
    ) -> None:
        self._database, self._row, self._prepare = database, row, prepare
        self._send: Callable[[], None] | None = None
        self._has_committed = False
        # For each that has yet to commit, whether only a rollback can drop our callback.
        self._awaited = {other: _has_no_callbacks_but_ours(other) for other in others}
        database.on_commit(self._after_own)
        for other, is_sure in self._awaited.items():
            other.on_commit(_Callback(self, other, is_sure))

    def after_other(self, other: Any) -> None:
        del self._awaited[other]
        if self._awaited:
            return
        if not (self._database.in_atomic_block and self._database.get_rollback()):
            self._stored().update(retry_at=None, error="")
        self._send = self._prepare()
        if self._has_committed:
            self._send()

    def _after_own(self) -> None:
        self._has_committed = True
        if self._send:
            self._send()
        elif self._database.in_atomic_block:  # A TestCase runs the callbacks, and never commits.
            self._has_committed = False
            self._prepare()()
        elif any(is_sure and not other.in_atomic_block for other, is_sure in self._awaited.items()):
            self._stored().delete()

    def _stored(self) -> Any:
        rows = OutboxEntry.objects.using(self._database.alias)
        return rows.filter(pk=self._row.pk, key=self._row.key) if self._row else rows.none()


class _Callback:
    def __init__(self, joint: JointCommit, database: Any, is_sure: bool) -> None:
        self._joint, self._database, self.is_sure = joint, database, is_sure

    def __call__(self) -> None:
        self._joint.after_other(self._database)


def _has_no_callbacks_but_ours(database: Any) -> bool:
    callbacks = database.run_on_commit
    return not callbacks or (isinstance(last := callbacks[-1][1], _Callback) and last.is_sure)
