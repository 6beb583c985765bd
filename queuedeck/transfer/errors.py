"""The refusal of a file."""

from django.utils.text import get_text_list

from queuecore.errors import InvalidInput

SHOWN_PROBLEMS = 5


class BadImport(InvalidInput):
    """A file with bad lines. `problems` has the number and the fault of each."""

    def __init__(self, problems: list[tuple[int, str]]) -> None:
        lines: dict[str, list[int]] = {}
        for line, text in problems[:SHOWN_PROBLEMS]:
            lines.setdefault(text, []).append(line)
        shown = " ".join(f"{_named(numbers)}: {text}" for text, numbers in lines.items())
        more = " Further lines are bad too." if problems[SHOWN_PROBLEMS:] else ""
        super().__init__(f"Nothing was imported. {shown}{more}")
        self.problems = problems


def _named(lines: list[int]) -> str:
    return f"Line{'s' if lines[1:] else ''} {get_text_list(list(map(str, lines)), 'and')}"
