"""What steps and waits raise, and a step's exception in a form that can be stored."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from queuecore.errors import InvalidInput, LimitExceeded, QueueError
from queuecore.model import jsontext
from queuecore.model.error_classes import class_path
from queuecore.model.job import JobRef
from queuecore.model.keys import Limits
from queuecore.model.workflow import Step
from queuecore.worker.exceptions import DoNotRetry

_ERROR_LIMITS = Limits(data_bytes=2 << 10)  # For each argument list and attribute.
_MAX_ATTRIBUTES = 16


class InvalidStep(DoNotRetry, InvalidInput):
    """A step or a wait was used wrongly, and another attempt would do the same."""

    code = "invalid_step"


class StepLimitExceeded(InvalidStep, LimitExceeded):
    """A job's steps are over a limit."""

    code = "over_limit"


class WaitFailed(DoNotRetry):
    """The wait called `step` ended badly."""

    def __init__(self, message: str = "", step: str = "") -> None:
        super().__init__(message)
        self.step = step


class SignalTimeout(WaitFailed, TimeoutError):
    """No signal came in time. If the handler lets this through, the job fails for good."""

    code = "signal_timeout"


class ChildFailed(WaitFailed):
    """Children failed, or were cancelled or deleted. Let through, it fails the job for good.

    By position, `errors` has the reason for each and `jobs` its `JobRef`. `results` has None there.
    """

    code = "child_failed"
    errors: dict[int, str]
    jobs: dict[int, JobRef]
    results: list[Any]


class StepFailed(QueueError):
    """Stands for a step's stored exception, whose class this process does not have."""

    code = "step_failed"


def as_step_error(error: InvalidInput) -> InvalidStep:
    return (StepLimitExceeded if isinstance(error, LimitExceeded) else InvalidStep)(str(error))


def dump_error(error: Exception) -> str:
    """The arguments and the attributes that are small JSON values."""
    parts = {}
    for name, value in [("args", error.args), *list(vars(error).items())[:_MAX_ATTRIBUTES]]:
        with suppress(InvalidInput):
            parts[name] = jsontext.load(jsontext.dump_text(value, limits=_ERROR_LIMITS))
    return jsontext.dump_text(parts)


def restore_error(step: Step) -> Exception:
    """Never imports, unpickles or calls a constructor, so what is stored cannot run any code."""
    path = step.details.get("error_class")
    kinds = [kind for kind in _subclasses(Exception) if class_path(kind) == path]
    with suppress(Exception):
        parts = {"args": [step.error], **jsontext.load_object(step.payload)}
        error = kinds[-1].__new__(kinds[-1])
        error.args = tuple(parts.pop("args"))
        vars(error).update(parts)
        return error
    return StepFailed(f"{path}: {step.error}")


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for below in type.__subclasses__(kind):
        yield from _subclasses(below)
