"""Values as people type them: one parser for each kind, shared by every interface.

A parser reads text correctly or raises InvalidInput with the cause. It never guesses. The parsing
libraries do guess: they take `3M` for minutes, `1h30` for 1h 30s, or `GMT+2` for two hours behind.
"""

from queuecore.model.parsing.durations import describe_duration, format_duration, parse_duration
from queuecore.model.parsing.instants import describe_instant, parse_instant
from queuecore.model.parsing.numbers import parse_integer
from queuecore.model.parsing.zones import describe_zone, parse_zone

__all__ = [
    "describe_duration",
    "describe_instant",
    "describe_zone",
    "format_duration",
    "parse_duration",
    "parse_instant",
    "parse_integer",
    "parse_zone",
]
