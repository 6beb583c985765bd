"""Stacks and traces of handlers, without the worker's frames, which would be the same in each."""

import asyncio
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

_OUR_FILES = str(Path(__file__).parent)
_EXECUTORS = str(Path(__file__).parent / "executors")


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OUR_FILES)


def stack_of_thread(thread_id: int) -> traceback.StackSummary:
    frame = sys._current_frames().get(thread_id)
    frames = [entry for entry, _ in traceback.walk_stack(frame)][::-1] if frame else []
    # The handler starts below the executor. What called the executor is a thread or a loop.
    entries = [at for at, one in enumerate(frames) if one.f_code.co_filename.startswith(_EXECUTORS)]
    return _summary(frames[max(entries, default=0) :])


def stack_of_task(task: asyncio.Task[Any]) -> traceback.StackSummary:
    frames = []
    awaited: Any = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append(frame)
        awaited = awaited.cr_await
    return _summary(frames)


def own_frames(error: BaseException) -> TracebackType | None:
    """The error's trace from the handler on. One that the worker raised keeps all of it."""
    frames = error.__traceback__
    while frames and is_ours(frames.tb_frame):
        frames = frames.tb_next
    return frames or error.__traceback__


def format_error(error: BaseException) -> str:
    frames = own_frames(error)
    try:
        return "".join(traceback.format_exception(type(error), error, frames))
    except Exception:  # Formatting reads the exception's attributes, and so runs its code.
        return format_stack(traceback.extract_tb(frames), type(error).__qualname__)


def format_stack(stack: traceback.StackSummary | None, last_line: str) -> str:
    frames = "".join(stack.format()) if stack else ""
    return f"Traceback (most recent call last):\n{frames}{last_line}\n"


def _summary(frames: Iterable[FrameType]) -> traceback.StackSummary:
    return traceback.StackSummary.extract((f, f.f_lineno) for f in frames if not is_ours(f))


def reason_of(error: BaseException) -> str:
    """The message alone, as BullMQ stores it, unless that would say too little."""
    kind = type(error)
    with suppress(BaseException):
        message = str(error)
        is_bare = issubclass(kind, KeyError | SystemExit) or message.startswith(("(", "{"))
        return f"{kind.__name__}: {message}" if is_bare and message else message or kind.__name__
    return kind.__name__
