"""What derives from the declaration of each job option."""

from typing import get_args

import pytest

from queuecore.errors import InvalidInput
from queuecore.model import options, stored_options
from queuecore.model.keys import Limits
from queuecore.ops.schedulers.saving import Definition

# A value of each kind, in Python's spelling and as it is stored.
VALUES = {
    "backoff": (2, {"type": "fixed", "delay": 2000}),
    "count": (3, 3),
    "deduplication": ("a", {"id": "a"}),
    "duration": (1.5, 1500),
    "flag": (True, True),
    "group": (7, "7"),
    "headers": ({"tenant": "acme"}, {"tenant": "acme"}),
    "instant": ("2033-05-18T03:33:20Z", 2_000_000_000_000),
    "job_id": ("a", "a"),
    "priority": ("high", 20),
    "retention": ({"age": 60}, {"age": 60}),
    "text": ("a", "a"),
}
STORED = [name for name, option in options.OPTIONS.items() if option.key]


def test_the_literals_list_what_is_taken():
    assert get_args(options.PriorityName) == tuple(options.PRIORITIES)
    assert get_args(options.OnFailure) == tuple(options.FAILURE_FLAGS)


def test_no_two_options_share_a_key():
    assert len({options.OPTIONS[name].key for name in STORED}) == len(STORED)


@pytest.mark.parametrize("name", STORED)
def test_an_option_is_stored_alike_in_both_spellings(name):
    option = options.OPTIONS[name]
    given, kept = VALUES[option.kind]
    stored = stored_options.to_stored(**{name: given})
    assert stored == {"attempts": 0, option.key: kept}
    assert stored_options.to_stored(opts=stored_options.long_names(stored)) == stored
    with pytest.raises(InvalidInput):
        stored_options.to_stored(**{name: object()})


@pytest.mark.parametrize("name", STORED)
def test_a_schedule_takes_just_the_template_options(name):
    option = options.OPTIONS[name]
    given, kept = VALUES[option.kind]
    if name in options.TemplateOptions.__annotations__:
        assert Definition.build("s", Limits(), every=60, **{name: given}).opts[option.key] == kept
    else:
        with pytest.raises(InvalidInput, match="cannot have"):
            Definition.build("s", Limits(), every=60, **{name: given})
