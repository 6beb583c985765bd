"""The units of thresholds, and how people write and read them."""

from collections.abc import Callable
from typing import NamedTuple

from queuecore.errors import InvalidInput
from queuecore.model.integers import MAX_SAFE
from queuecore.model.parsing import format_duration, parse_duration, parse_integer
from queuecore.model.times import MAX_DURATION_MS


class Unit(NamedTuple):
    parse: Callable[[str], float]
    show: Callable[[float], str]  # As text that `parse` takes.
    below: float  # A threshold of this much could never be passed.
    wanted: str


def _parse_share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise InvalidInput("It is not a number.") from None


COUNT = Unit(parse_integer, lambda count: f"{count:.0f}", MAX_SAFE, "a number such as 1000")
DURATION = Unit(
    parse_duration, lambda ms: format_duration(round(ms)), MAX_DURATION_MS, "a duration such as 5m"
)
SHARE = Unit(_parse_share, lambda share: f"{share * 100:.6g}%", 1, "a share such as 25% or 0.25")
