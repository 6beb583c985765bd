"""Text that is read in parts is accepted, refused and rewritten just as when it is read whole."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import InvalidInput, RawJson
from queuecore.model import jsonparts
from queuedeck import exactjson

values = st.recursive(
    st.none() | st.integers() | st.floats(-9, 9) | st.text('a,"\\[}é\n', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["data", "", "[", 'a"data']), inner)
    ),
    max_leaves=15,
)
seeded = settings(max_examples=300, derandomize=True, deadline=None)


def outcome(read, text):
    try:
        return read(text)
    except InvalidInput:
        return None


def depth_of(value):
    inside = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inside), default=0) if isinstance(value, dict | list) else 0


@seeded
@given(values, st.sampled_from([None, 1]), st.integers(1, 12), st.data())
def test_parts_agree_with_the_whole(value, indent, size, data):
    valid = json.dumps([value, value], indent=indent)
    at = data.draw(st.integers(0, len(valid)))
    typed = data.draw(st.sampled_from(["", ",", "]", "}", "[", '"', ":", "NaN"]))
    for text in (valid, valid[:at] + typed + valid[at + data.draw(st.integers(0, 1)) :]):
        whole = outcome(exactjson.compact, text)
        with pytest.MonkeyPatch.context() as small:
            for module in (jsonparts, exactjson):
                small.setattr(module, "PART_SIZE", size)
            small.setattr(exactjson, "FEW_VALUES", 0)
            parsed = outcome(lambda text: exactjson.render(exactjson.parse(text)), text)
            assert outcome(exactjson.compact, text) == whole
            assert jsonparts.max_depth(valid) == 1 + depth_of(value)
            assert jsonparts.container_end(f"{valid},[]", 0, 1000) == len(valid)
        assert (parsed and exactjson.compact(parsed)) == whole


def test_a_fault_far_into_a_text_is_named_by_its_place():
    with pytest.raises(InvalidInput, match="line 100002 column 1 "):
        exactjson.parse('{"data":[\n' + "{},\n" * 100_000 + "oops]}")


def test_dense_data_is_not_taken_apart():
    data = f"[{'1.10,' * 60_000}0]"
    [job] = exactjson.parse(f'[{{"name": "a", "data": {data}}}]')
    assert (job["name"], type(job["data"]), job["data"].text) == ("a", RawJson, data)
