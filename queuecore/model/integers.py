"""Whole numbers: strict for what users give, lenient for what others have stored."""

from queuecore.errors import InvalidInput

# The largest integer that Lua and JavaScript hold exactly.
MAX_SAFE = 2**53 - 1


def whole(value: object, what: str, lowest: int = 0, highest: int = MAX_SAFE) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise InvalidInput(f"{what} must be a whole number, not {value!r:.40}.")
    if not lowest <= value <= highest:
        bounds = f"from {lowest:,} to {highest:,}"
        if highest == MAX_SAFE and value < lowest:
            bounds = f"at least {lowest:,}"
        raise InvalidInput(f"{what} must be {bounds}.")
    return value


def stored_number(value: object) -> int | None:
    """None if the value is absent or no number."""
    if not isinstance(value, (str, int, float)):
        return None
    try:
        number = int(float(value))
    except (ValueError, OverflowError):
        return None
    return number if abs(number) < 2**63 else 2**63 if number > 0 else -(2**63)
