"""Background duties, one module each.

A module in this package is a duty if it defines `DUTY`:

    def run(turn: Turn) -> None: ...

    DUTY = Duty(run, every=60, missed="Charts are not being collected.")
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any


@dataclass
class Turn:
    """One process's time as the holder of a duty."""

    # False once the process is stopping or another may hold the duty. Long runs check it.
    held: Callable[[], bool] = lambda: True
    # Kept from run to run, and empty again whenever the duty changes hands.
    memory: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Duty:
    run: Callable[[Turn], None]
    every: float  # Seconds from the start of one run to the start of the next.
    missed: str  # What pages say while nobody does it.
    changes_queues: bool = False  # If so, it rests in read-only mode.


@cache
def find_duties() -> dict[str, Duty]:
    """Every duty, by the name of its module."""
    names = (module.name for module in pkgutil.iter_modules(__path__))
    modules = {name: import_module(f"{__name__}.{name}") for name in names}
    return {name: module.DUTY for name, module in modules.items() if hasattr(module, "DUTY")}
