"""Random command sequences must leave the same results, events and keys as real BullMQ does.

For a longer search: QUEUEDECK_TEST_SEEDS=100 pytest tests/bullmq/test_duels.py
"""

import os

import pytest

from tests.bullmq.differences import differs_from_v5
from tests.bullmq.duel import duel
from tests.bullmq.moves import THEMES

SEEDS = range(int(os.environ.get("QUEUEDECK_TEST_SEEDS", "2")))
STEPS = 200
engines = pytest.mark.parametrize("alternate", [False, True], ids=["ours", "alternating"])


@engines
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("theme", THEMES)
def test_against_bullmq_6(node, theme, seed, alternate):
    played = duel(node, theme, f"{seed} {alternate}", STEPS, alternate)
    assert played["complete"] or played["fail"]


@engines
@pytest.mark.parametrize("seed", SEEDS)
def test_against_bullmq_5(node5, seed, alternate):
    played = duel(node5, "pausing", f"{seed} {alternate}", STEPS, alternate, differs_from_v5)
    assert played["pause"] and played["resume"]


def test_a_difference_is_noticed(node):
    """With nothing left out, the intended differences show."""
    with pytest.raises(AssertionError, match="BullMQ: .*\n  ours: "):
        duel(node, "everything", "0", 10 * STEPS, False, skip=lambda *_: False)
