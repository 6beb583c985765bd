"""Types for the arguments of management commands."""

import sys
from argparse import ArgumentTypeError
from collections.abc import Callable

from queuecore.errors import InvalidInput
from queuecore.model.parsing import parse_duration, parse_integer


def whole_number(lowest: int, highest: int = sys.maxsize) -> Callable[[str], int]:
    def parse(text: str) -> int:
        bounds = f"from {lowest}" + (f" to {highest}" if highest < sys.maxsize else " up")
        try:
            number = parse_integer(text)
        except InvalidInput as error:
            raise ArgumentTypeError(f"must be a whole number {bounds}. {error}") from None
        if not lowest <= number <= highest:
            raise ArgumentTypeError(f"must be a whole number {bounds}, not {text!r}")
        return number

    return parse


def seconds(text: str) -> float:
    """A duration, in seconds unless it names another unit."""
    try:
        return parse_duration(text, "s") / 1000
    except InvalidInput as error:
        raise ArgumentTypeError(str(error)) from None
