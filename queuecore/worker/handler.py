"""A handler with its policy, and the same made ready to call."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import replace
from typing import Any, Generic, Literal, Required, TypeAlias

from queuecore.errors import InvalidInput
from queuecore.model.error_classes import class_path
from queuecore.model.integers import whole
from queuecore.model.keys import Limits
from queuecore.model.middleware import methods_of
from queuecore.model.options import AttemptOptions, options_in
from queuecore.model.stored_options import to_stored
from queuecore.model.times import Duration, to_ms
from queuecore.ops.consume.workers import HandlerInfo, check_concurrency
from queuecore.worker.batch_call import BatchCall
from queuecore.worker.hooks import Hooks, check_plain
from queuecore.worker.job import Data, Result, RunningJob
from queuecore.worker.policy import Policy
from queuecore.worker.validation import Validator, build_validator

HandlerFunction: TypeAlias = Callable[[RunningJob[Data]], Result]
BatchFunction: TypeAlias = Callable[[list[RunningJob[Data]]], Result]
Function = Callable[[Any], Any]  # Of a job, or of a list of them.
CustomBackoff = Callable[[RunningJob, BaseException], Duration]
Exceptions: TypeAlias = type[BaseException] | Sequence[type[BaseException]]
# To list what is worth a retry is to ask for one.
ATTEMPTS_WITH_RETRY_ON = 3
MAX_BATCH = 10_000
_ATTEMPT_OPTIONS = options_in(AttemptOptions)


class HandlerOptions(AttemptOptions[CustomBackoff], Generic[Data], total=False):
    """The options of a handler. What `validate` returns is the type of `job.data`."""

    name: str | None
    concurrency: int | None
    retry_on: Exceptions | None
    validate: Validator[Data] | None
    isolation: Literal["process"] | None
    capture_logs: bool | int


class BatchOptions(HandlerOptions[Data], Generic[Data], total=False):
    """The options of a handler that takes a list of up to `batch` jobs.

    A batch that is not full waits for more jobs for `linger`. `concurrency` counts batches.
    """

    batch: Required[int]
    linger: Duration


class Handler:
    """A function and its checked options."""

    def __init__(self, function: Function, options: HandlerOptions) -> None:
        _check(function, options)
        self.function = function
        self.name = options.get("name")
        self.concurrency = options.get("concurrency")
        self.batch, self.linger = _batching(options)
        self.isolated = options.get("isolation") is not None
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self.runs_in = "process" if self.isolated else "loop" if self.is_async else "thread"
        self.schema = options.get("validate")
        self.validator = None if self.schema is None else build_validator(self.schema)
        capture = options.get("capture_logs", False)
        self.capture_level = logging.INFO if capture is True else capture or None

        backoff = options.get("backoff")
        self.custom_backoff = check_plain(backoff, "backoff") if callable(backoff) else None
        # Checked and spelled exactly as a job's own options are.
        given = {name: options.get(name) for name in _ATTEMPT_OPTIONS}
        stored = to_stored(**given | {"backoff": None if callable(backoff) else backoff})
        retry_on = _class_paths(options.get("retry_on"))
        self.policy = Policy(
            stored["attempts"] or (ATTEMPTS_WITH_RETRY_ON if retry_on else None),
            stored.get("backoff"),
            stored.get("timeout"),
            callable(backoff),
            retry_on,
            is_batch=self.batch is not None,
        )

    def describe(self) -> HandlerInfo:
        backoff = None
        if self.custom_backoff:
            backoff = f"by {name_of(self.custom_backoff)}"
        elif rule := self.policy.backoff:
            how = "exponential from" if rule["type"] == "exponential" else "fixed at"
            backoff = f"{how} {rule.get('delay', 0) / 1000:g} s"
            if "max" in rule:
                backoff += f" up to {rule['max'] / 1000:g} s"
        return HandlerInfo(
            name=self.name,
            function=name_of(self.function) + (f", {self.batch:,} at a time" if self.batch else ""),
            runs_in=self.runs_in,
            attempts=self.policy.attempts,
            backoff=backoff,
            timeout_ms=self.policy.timeout_ms,
            validator=None if self.schema is None else name_of(self.schema),
        )


class BoundHandler:
    """A handler for one run of a worker, wrapped in only what it uses."""

    def __init__(self, declared: Handler, hooks: Hooks, limits: Limits) -> None:
        self.declared = declared
        self.policy = declared.policy
        self.runs_in = declared.runs_in
        self.limits = limits
        self._function, self._validator = declared.function, declared.validator
        if declared.batch:
            # Hooks go once around the call. Middleware and the validator are for each job.
            around = methods_of(hooks.middleware, "around")
            self._function = BatchCall(self._function, declared.is_async, self._validator, around)
            self._validator, hooks = None, replace(hooks, middleware=[])
        self._hooks = hooks.around(declared.is_async)
        self.call = self._function
        if self._hooks or self._validator:
            self.call = self._call_async if declared.is_async else self._call

    def _call(self, job: RunningJob) -> Any:
        with ExitStack() as stack:
            for hook in self._hooks:
                stack.enter_context(hook(job))
            return self._validate_and_call(job)

    async def _call_async(self, job: RunningJob) -> Any:
        async with AsyncExitStack() as stack:
            for hook in self._hooks:
                manager = hook(job)
                if hasattr(manager, "__aenter__"):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            return await self._validate_and_call(job)

    def _validate_and_call(self, job: RunningJob) -> Any:
        if self._validator:
            self._validator(job)
        return self._function(job)


def name_of(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}"


def _class_paths(retry_on: Exceptions | None) -> list[str] | None:
    if retry_on is None:
        return None
    kinds: Any = retry_on if isinstance(retry_on, list | tuple | set | frozenset) else [retry_on]
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise InvalidInput(f"retry_on takes exception classes, not {kind!r:.60}.")
    return [class_path(kind) for kind in kinds]


def _batching(options: Mapping[str, Any]) -> tuple[int | None, float]:
    """The size of a batch, and the seconds to linger."""
    batch, linger = options.get("batch"), to_ms(options.get("linger") or 0, "linger") / 1000
    if batch is None:
        if linger:
            raise InvalidInput("linger needs batch, the most jobs that the handler takes at once.")
        return None, 0
    if options.get("isolation"):
        raise InvalidInput("A batch handler cannot be isolated. Run its worker supervised instead.")
    return whole(batch, "batch", 1, MAX_BATCH), linger


def _check(function: Function, options: HandlerOptions) -> None:
    known = BatchOptions.__annotations__
    if unknown := sorted(options.keys() - known):
        raise InvalidInput(f"Unknown handler option {unknown[0]!r}. Known: {', '.join(known)}.")
    if not callable(function):
        raise InvalidInput(f"A handler must be callable, not {function!r}.")
    if not isinstance(options.get("name"), str | None):
        raise InvalidInput(f"name must be a job name or None, not {options['name']!r}.")
    if options.get("isolation") not in (None, "process"):
        raise InvalidInput(f"isolation must be 'process' or None, not {options['isolation']!r}.")
    if not isinstance(options.get("capture_logs", False), int):
        raise InvalidInput("capture_logs must be True, False or a level such as logging.DEBUG.")
    if options.get("concurrency") is not None:
        check_concurrency(options["concurrency"])


# Of the attempts that are settled unrun.
NO_HANDLER = BoundHandler(Handler(lambda job: None, {}), Hooks(), Limits())
