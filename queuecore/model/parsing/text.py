"""What the parsers share."""

from queuecore.errors import InvalidInput

MAX_LENGTH = 100


def normalize(text: str) -> str:
    """The text with single, plain spaces, and the typographic minus as a hyphen."""
    if len(text) > MAX_LENGTH:
        raise unreadable(text, f"is longer than {MAX_LENGTH} characters.")
    return " ".join(text.replace("\N{MINUS SIGN}", "-").split())


def unreadable(text: str, cause: str) -> InvalidInput:
    return InvalidInput(f"{text[:60]!r} {cause}")
