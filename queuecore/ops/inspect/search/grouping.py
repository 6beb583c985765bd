"""`OR`, `AND` and brackets: putting a query's terms together, and multiplying them out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.ops.inspect.search.terms import AnyOf, Not, Term

MAX_DEPTH = 10
MAX_ALTERNATIVES = 32


@dataclass
class _Bracket:
    is_negated: bool = False
    options: list[list[Term]] = field(default_factory=lambda: [[]])
    operator: str = ""  # One that still awaits the term after it.

    def terms(self) -> list[Term]:
        if self.operator:
            raise _lacks_a_term(self.operator)
        either = AnyOf(tuple(map(tuple, self.options)))
        if self.is_negated:
            return [Not(either)]
        return self.options[0] if len(self.options) == 1 else [either]


class Grouper:
    """Is given the parts of a query from left to right. A space, like AND, binds before OR."""

    def __init__(self) -> None:
        self._open = [_Bracket()]

    @property
    def in_brackets(self) -> bool:
        return len(self._open) > 1

    def add(self, *terms: Term) -> None:
        self._open[-1].options[-1] += terms
        self._open[-1].operator = ""

    def join(self, operator: str) -> None:
        bracket = self._open[-1]
        if bracket.operator or not bracket.options[-1]:
            raise _lacks_a_term(operator)
        bracket.operator = operator
        if operator == "OR":
            bracket.options.append([])

    def open(self, is_negated: bool) -> None:
        if len(self._open) > MAX_DEPTH:
            raise LimitExceeded(f"A search is limited to {MAX_DEPTH} levels of brackets.")
        self._open.append(_Bracket(is_negated))

    def close(self) -> None:
        if not self.in_brackets:
            raise InvalidInput(
                "A bracket is closed that was not opened. Brackets go around whole terms, as in "
                "(name:a OR name:b). To find a bracket, put the text in quotes."
            )
        bracket = self._open.pop()
        if not bracket.options[0]:
            raise InvalidInput("There is nothing between the brackets. To find them, quote them.")
        self.add(*bracket.terms())

    def finish(self) -> tuple[Term, ...]:
        if self.in_brackets:
            raise InvalidInput("A bracket is not closed. To find one, put the text in quotes.")
        return tuple(self._open[0].terms())


def _lacks_a_term(operator: str) -> InvalidInput:
    return InvalidInput(f"{operator} needs a term on each side. To find the word, quote it.")


def alternatives(terms: Sequence[Term]) -> list[list[Term]]:
    """Lists with no OR in them. Every match satisfies all the terms of one list at least.

    An OR that would make too many lists is left out, so the reverse need not be true.
    """
    found: list[list[Term]] = [[term for term in terms if not isinstance(term, AnyOf)]]
    for term in terms:
        if isinstance(term, AnyOf):
            options = [part for option in term.options for part in alternatives(option)]
            if len(found) * len(options) <= MAX_ALTERNATIVES:
                found = [[*earlier, *option] for earlier in found for option in options]
    return found
