"""Phrases that several actions use."""


def jobs(count: int, kind: str = "") -> str:
    """As in "1 job" and "1,200 failed jobs"."""
    return " ".join(filter(None, [f"{count:,}", kind, "job" if count == 1 else "jobs"]))
