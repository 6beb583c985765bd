"""The form in which text is compared: without case, and however its accents are composed."""

from unicodedata import normalize


def fold(text: str) -> str:
    return text.lower() if text.isascii() else normalize("NFC", normalize("NFD", text).casefold())
