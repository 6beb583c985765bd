"""Messages that differ only in numbers share work, which must not change any cause."""

import random

from queuecore.ops.inspect.search import causes

PIECES = """
    errno HTTP status ORA- E P 1.2.3. 5.1. ::1: 2030- -01-01 ms user ' order /a/ x@ .com sha
    sqlstate : - . , ( ) Forbidden
""".split()  # noqa: SIM905


def test_a_message_is_generalized_as_if_it_were_the_first():
    rng = random.Random(3)
    for _ in range(4000):
        numbers = [str(rng.randrange(10 ** rng.randint(1, 7))) for _ in range(3)]
        parts = rng.choices([*PIECES, *[" "] * 10, *numbers * 5, "429", "507"], k=rng.randint(1, 7))
        message = "".join(parts)
        assert causes._generalize(message) == causes._replace_variables(message), message
