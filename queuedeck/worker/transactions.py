"""Keeps steps out of transactions, whose rollback would undo a step that stays stored."""

from django import db

from queuecore import InvalidStep


def transaction_depth() -> int:
    """How many `atomic()` blocks this thread is in, on all databases."""
    opened = db.connections.all(initialized_only=True)
    return sum(1 + len(one.savepoint_ids) for one in opened if one.in_atomic_block)


def refuse_step_in_transaction(name: str, allowed_depth: int = 0) -> None:
    if transaction_depth() > allowed_depth:
        raise InvalidStep(
            f"The step {name!r} is inside atomic(). A rollback would undo its work, and no later "
            "run would repeat it. Open the transaction inside the step's function."
        )
