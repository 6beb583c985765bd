"""What a call of a task is as a job."""

from collections.abc import Mapping, Sequence
from typing import Any

from queuecore.model.masking.rules import ARG_NAMES
from queuedeck.services.masking import rules_for
from queuedeck.tasks.computed import COMPUTED, compute
from queuedeck.tasks.options import for_job
from queuedeck.tasks.results import ZERO_PRIORITY
from queuedeck.tasks.signatures import signature_of
from queuedeck.tasks.times import time_options


class JobTemplate:
    """Holds what all calls of one task share, so that a batch works it out once."""

    def __init__(self, task: Any, queue: str, task_options: Mapping[str, Any]) -> None:
        self.task, self.queue = task, queue
        self._signature = signature_of(task)
        self.name = self._signature.path
        self._options = for_job(task_options)
        self.depends_on_arguments = not COMPUTED.keys().isdisjoint(self._options)
        is_secret = rules_for(queue, self.name).is_secret_key
        names = self._signature.positional
        self._first_secret = next((n for n, name in enumerate(names) if is_secret(name)), None)

    def data(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        self._signature.check(args, kwargs)
        data = self._signature.dump(args, kwargs)
        if self._first_secret is not None and self._first_secret < len(args):
            # Secrets are known by their keys, and a positional argument has none.
            return {ARG_NAMES: self._signature.positional[: len(args)], **data}
        return data

    def options(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], of_call: Mapping[str, Any]
    ) -> dict[str, Any]:
        options = {**self._options, **of_call}
        if not COMPUTED.keys().isdisjoint(options):
            options = compute(options, self._signature, args, kwargs)
        # Never left out: a job with no priority would overtake the most urgent task.
        if options.get("priority") is None and not options.get("band"):
            options["priority"] = ZERO_PRIORITY - int(self.task.priority)
        return options

    def with_times(self, options: dict[str, Any], is_held_back: bool) -> dict[str, Any]:
        """Adds the task's `run_after`, unless the call has a time of its own."""
        has_own = options.get("delay") is not None or options.get("run_at") is not None
        if not (times := time_options(None if has_own else self.task.run_after, is_held_back)):
            return options
        return options | times | {"opts": {**times["opts"], **(options.get("opts") or {})}}
