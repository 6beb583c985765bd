"""Every kind of job, crossed with every way to move or leave."""

import re

import pytest

from queuecore import WrongState, ops
from queuecore.model.states import STATES
from queuecore.ops.inspect.listing import list_ids
from tests.crossing.expected import TABLES
from tests.crossing.kinds import KINDS
from tests.crossing.moves import MOVES


def read_tables():
    cells = {}
    for table in TABLES:
        head, *rows = (re.split(r" {2,}", line) for line in table.strip().splitlines())
        for move, *row in rows:
            cells |= {(kind, move): cell for kind, cell in zip(head[1:], row, strict=True)}
    return cells


EXPECTED = read_tables()


def test_every_crossing_has_an_answer():
    assert EXPECTED.keys() == {(kind, move) for kind in KINDS for move in MOVES}


def state_of(kind):
    """Read from every state's own list, so that a job which is in two, or half gone, shows."""
    states = [state for state in STATES if kind.id in ops.run(kind.queue, list_ids, state).items]
    assert len(states) == kind.raw.exists(ops.ref(kind.queue).key(kind.id)), states
    return states[0] if states else "gone"


def case(kind, move):
    marks = [pytest.mark.django_db] if "caller" in MOVES[move].fixtures else []
    return pytest.param(kind, move, marks=marks)


@pytest.mark.parametrize(("kind_name", "move_name"), [case(k, m) for m in MOVES for k in KINDS])
def test_crossing(request, connection, raw, kind_name, move_name):
    kind, move = KINDS[kind_name](connection, raw), MOVES[move_name]
    fixtures = [request.getfixturevalue(name) for name in move.fixtures]
    kind.configure()
    kind.add(**move.options)
    before = state_of(kind)
    try:
        move.play(kind, *fixtures)
        state = state_of(kind)
    except WrongState:
        assert state_of(kind) == before
        state = "refused"
    assert f"{state}, {kind.ties()}".removesuffix(", -") == EXPECTED[kind_name, move_name]
