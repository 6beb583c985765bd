"""The refusal of a file."""

from queuecore.errors import InvalidInput

SHOWN_PROBLEMS = 5


class BadImport(InvalidInput):
    """A file with bad lines. `problems` has the number and the fault of each."""

    def __init__(self, problems: list[tuple[int, str]]) -> None:
        shown = " ".join(f"Line {line}: {text}" for line, text in problems[:SHOWN_PROBLEMS])
        more = " Further lines are bad too." if problems[SHOWN_PROBLEMS:] else ""
        super().__init__(f"Nothing was imported. {shown}{more}")
        self.problems = problems
