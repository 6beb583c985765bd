"""Text in a CSV cell, kept from being run as a formula or rewritten as a number or a date."""

import re

_AT_RISK = re.compile(r"\s|[=+\-@＝＋－＠]")
# A spreadsheet saves 007 as 7, 1.10 as 1.1, 1-2 as a date, and rounds after 15 digits.
_REWRITTEN = re.compile(r"(?!(?:0|[1-9]\d{0,10})\Z)(?:[.($€£]?\d[\d\s.,:/%e+)-]*|true|false)", re.I)


def _needs_guard(text: str) -> bool:
    # Text that looks guarded already gets one more, so that taking one off is never a guess.
    text = text.lstrip("'")
    return bool(_AT_RISK.match(text) or _REWRITTEN.fullmatch(text))


def guard(text: str) -> str:
    return f"'{text}" if _needs_guard(text) else text


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell
