"""Django's immediate backend, with a `current_job()` and with typed arguments."""

import json
from contextlib import ExitStack
from dataclasses import replace
from functools import wraps
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from queuecore import Job
from queuecore.worker import as_current_job
from queuedeck.tasks import compat
from queuedeck.tasks.signatures import signature_of

DjangoBackend: Any = import_module(f"{compat.PACKAGE}.backends.immediate").ImmediateBackend
_running: dict[str, ExitStack] = {}  # By the result's id.


class ImmediateBackend(DjangoBackend):  # type: ignore[misc]
    """Runs a task as it is enqueued. Its values are checked and restored as a worker's are."""

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        signature = signature_of(task)
        signature.check(args, kwargs)
        stored = signature.dump(args, kwargs)
        restored = signature.load(stored)

        @wraps(task.func)
        def run(*given: Any, **_: Any) -> Any:
            context = given[: task.takes_context]
            value = task.call(*context, *restored["args"], **restored["kwargs"])
            return None if value is None else signature.dump_result(value)

        result = super().enqueue(replace(task, func=run), stored["args"], stored["kwargs"])
        object.__setattr__(result, "task", task)
        if result.status == compat.base.TaskResultStatus.SUCCESSFUL:
            compat.set_return_value(result, signature.load_result(result.return_value))
        return result


@receiver(setting_changed)
def connect(setting: str = "TASKS", **_: Any) -> None:
    """Only where that backend is in use: a worker skips the signals if nobody listens."""
    if setting == "TASKS":
        is_needed = _is_in_use()
        started, finished = compat.signals.task_started, compat.signals.task_finished
        for signal, function in ((started, _enter), (finished, _leave)):
            (signal.connect if is_needed else signal.disconnect)(function)


def _is_in_use() -> bool:
    if (backends := getattr(settings, "TASKS", None)) is None:
        return True  # It is Django's default.
    try:
        classes = [import_string(one["BACKEND"]) for one in backends.values()]
    except (ImportError, KeyError):
        return False  # Django reports that.
    return any(issubclass(one, DjangoBackend) for one in classes)


def _enter(sender: type, task_result: Any, **_: Any) -> None:
    if issubclass(sender, DjangoBackend):
        task, started = task_result.task, str(int(task_result.started_at.timestamp() * 1000))
        data = json.dumps({"args": task_result.args, "kwargs": task_result.kwargs})
        fields = {"name": task.module_path, "data": data, "ats": "1"}
        fields |= {"timestamp": started, "processedOn": started}
        _running[task_result.id] = stack = ExitStack()
        stack.enter_context(as_current_job(Job(task.queue_name, task_result.id, fields)))


def _leave(task_result: Any, **_: Any) -> None:
    if stack := _running.pop(task_result.id, None):
        stack.close()
