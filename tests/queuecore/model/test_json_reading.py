"""Data is read exactly as the standard library would read it."""

import json
import random
import struct

import pytest

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.jsonspans import is_json


def test_numbers_and_text():
    rng = random.Random(7)
    for _ in range(3000):
        (number,) = struct.unpack("d", rng.randbytes(8))
        digits = f"{rng.getrandbits(rng.randint(1, 200))}"
        word = "".join(chr(rng.choice([rng.randrange(128), rng.randrange(0x11000)])) for _ in "abc")
        texts = [digits, f"-{digits}.{digits}e{rng.randint(-330, 200)}", json.dumps(word)]
        texts += [json.dumps({word: [word]}, ensure_ascii=False)]
        texts += [repr(number)] if number - number == 0 else []
        for text in texts:
            assert repr(jsontext.load(text)) == repr(json.loads(text)), text
            assert is_json(text), text


def test_deep_nesting():
    text = "[" * 400 + "]" * 400
    assert jsontext.load(text) == json.loads(text)
    assert is_json(text)


@pytest.mark.parametrize(
    "text", ["NaN", "[-Infinity]", "", "{'a':1}", "[1,]", "01", '"\x01"', "1 2"]
)
def test_what_is_not_json(text):
    with pytest.raises(InvalidInput, match="not valid JSON"):
        jsontext.load(text)
    assert not is_json(text)
