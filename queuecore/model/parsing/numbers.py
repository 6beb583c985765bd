"""Numbers. Countries disagree on whether `.` and `,` mark thousands or a fraction."""

import re
from decimal import Decimal

from queuecore.model.parsing.text import normalize, unreadable

_INTEGER = re.compile(r"([-+]?(?:[0-9]+|[1-9][0-9]{0,2}([, _'])[0-9]{3}(?:\2[0-9]{3})*))(?:\.00?)?")
_THOUSANDS_OR_FRACTION = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def parse_integer(text: str) -> int:
    """Reads `10000`, `10,000` (as the console writes it), `10 000` and a spreadsheet's `10.0`."""
    text = normalize(text)
    if found := _INTEGER.fullmatch(text):
        return int(re.sub("[, _']", "", found[1]))
    refuse_ambiguous(text)
    raise unreadable(text, "is not a whole number.")


def parse_decimal(digits: str) -> Decimal:
    """Digits with at most one decimal point or comma."""
    refuse_ambiguous(digits)
    return Decimal(digits.replace(",", "."))


def refuse_ambiguous(text: str) -> None:
    if _THOUSANDS_OR_FRACTION.fullmatch(text):
        small = Decimal(text.replace(",", "."))
        raise unreadable(
            text,
            f"could mean {small.normalize():f} or {small * 1000:.0f}. Write it as one of these.",
        )
