"""The errors of steps that the handler caught, which a replay must raise again to follow its path.

Otherwise a step that was given up for a fallback, or for a second try, would run as well. After a
wait the error is `handled` for good. After a later step it is `passed`, which lasts until the
handler itself fails, since that is how it asks for another try.
"""

from collections.abc import Iterator

from queuecore.model.workflow import Step


class CaughtErrors:
    """Of one run."""

    def __init__(self) -> None:
        self._since_wait: list[Step] = []
        self._sources: dict[int, tuple[BaseException, Step]] = {}

    def add(self, step: Step, error: BaseException) -> None:
        """The handler is about to get this error."""
        self._sources.setdefault(id(error), (error, step))  # Of nested steps, the innermost.
        if step.status == "failed":
            self._since_wait.append(step)

    def pass_over(self) -> list[Step]:
        """A later step has completed. Returns the records that this changes."""
        changed = [step for step in self._since_wait if "passed" not in step.details]
        for step in changed:
            step.details["passed"] = True
        return changed

    def reach_wait(self) -> list[Step]:
        """Returns the records that this changes."""
        changed, self._since_wait = self._since_wait, []
        for step in changed:
            step.details["handled"] = True
        return changed

    def close(self, error: BaseException | None) -> list[Step]:
        """Returns the records that change, since the error that ends the run asks for them again.

        A step's error asks for that step and those inside it. Any other asks for all.
        """
        blamed = tuple(f"{step.name}/" for step in self._blamed(error, set()))
        self._sources.clear()  # An error's trace leads back here.
        again = [
            step
            for step in self._since_wait
            if error is not None and "passed" in step.details
            if not blamed or f"{step.name}/".startswith(blamed)
        ]
        for step in again:
            del step.details["passed"]
        return again

    def _blamed(self, error: BaseException | None, seen: set[int]) -> Iterator[Step]:
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            if source := self._sources.get(id(error)):
                yield source[1]
                return
            if isinstance(error, BaseExceptionGroup):
                for member in error.exceptions:
                    yield from self._blamed(member, seen)
            error = error.__cause__ or error.__context__
