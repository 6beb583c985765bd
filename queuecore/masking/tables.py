"""Secret columns of CSV text, whose first line names them."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from queuecore.masking.names import Kind
from queuecore.masking.values import Place

_HEADING = r'"?[A-Za-z][\w .-]{0,40}+"?'
_HEADER = re.compile(
    rf"\ufeff?({_HEADING}(?P<comma>[,;\t])(?:{_HEADING}(?P=comma)?){{1,100}}+)\r?\n"
)


def secrets_in_table(text: str, kind_of: Callable[[str], Kind | None]) -> Iterator[Place]:
    if not (header := _HEADER.match(text)):
        return
    comma = header["comma"]
    kinds = [kind_of(name.strip('"')) for name in header[1].split(comma)]
    if Kind.SECRET not in kinds:
        return
    column = 0
    for cell in _cells(comma).finditer(text, header.end()):
        start, end = cell.span("quoted" if cell["quoted"] is not None else "plain")
        if start < end and column < len(kinds) and kinds[column] is Kind.SECRET:
            yield start, end
        column = column + 1 if cell["end"] == comma else 0


@cache
def _cells(comma: str) -> re.Pattern[str]:
    value = rf'"(?P<quoted>(?:[^"]|"")*+)"?|(?P<plain>[^{comma}\r\n]*+)'
    return re.compile(rf"(?:{value})[^{comma}\n]*+(?P<end>[{comma}\n]|\Z)")
