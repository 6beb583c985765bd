"""Phrases that actions and pages share."""

FOR_GOOD = "This cannot be undone."


def counted(count: int, noun: str) -> str:
    """As in "1 job" and "1,200 jobs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def jobs(count: int, kind: str = "") -> str:
    """As in "1 job" and "1,200 failed jobs"."""
    return counted(count, f"{kind} job".lstrip())
