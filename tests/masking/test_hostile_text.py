"""Text made to slow the masker down. Work that grew faster than it would hit the test's timeout."""

import json

import pytest

from queuecore import Job
from queuecore.masking import MASK, JobMask, Rules
from queuecore.masking.scrubbing import Scrubber

UNITS = [
    *("password", "password=", "password: ", "password ", "password='", 'token:"', "token=\\"),
    *("://a:", "://a:a", "://", "@", "a:b@tcp(", "token=[", "token=['", "token={a", ";pwd={"),
    *("<token>", "<token ", "<token><![CDATA[", "name=token ", "name: token\n", "value='a' "),
    *("mysql -p", "curl -u ", "curl -u '", "--token ", "--token -", "'token', '", "('token', '"),
    *("token:\n", "token:\n ", "\n", " ", "\\", "'", "A_", "A_KEY", "eyJ", "sk-", "-", "1", ")"),
    *("-----BEGIN PRIVATE KEY-----", "identified by '", "echo a|", "?key=", "child ", "Bearer "),
    *("token: a\n", "token=a ", "password is ", "sshpass -p -", "token=a,", "api key ", '-u=-"'),
    *(
        "?code=a",
        "BasicAuth(",
        "Key (token)=(",
        "token\n  input_value='",
        "echo a:",
        "\x1b[0m",
        "hf_",
    ),
]
# All the clues at once, so that every pattern runs.
HEAD = " x-oauth -stdin jdbc:oracle sqlplus private key sig key= hooks /bot -p @tcp( token= "


@pytest.mark.parametrize("unit", UNITS, ids=repr)
def test_a_piece_of_a_secrets_shape_repeated_without_end(unit):
    mask = JobMask(Job("jobs", "1", {}), Rules())
    text = f"password=Zq7vK2\ncurl{HEAD}{unit * 20_000}"
    assert mask.scrub(text).startswith(f"password={MASK}\n")


def test_secrets_that_begin_alike_in_many_lengths():
    scrubber = Scrubber(f"{'a' * length}b" for length in range(8, 3000))
    assert scrubber.add_places("a" * 500_000, []) == [(0, 500_000)]


def test_pairs_nested_in_each_others_values():
    inner = json.dumps(["x"] * 100_000)
    text = '{"value":' * 400 + inner + ',"name":"token"}' * 400
    assert json.loads(Rules().mask(text))["value"] == MASK


def test_a_text_with_too_many_secrets_to_list_is_masked_whole():
    assert Rules().mask(json.dumps({"a": "x://a:b@c " * 60_000})) == json.dumps({"a": MASK})


def test_a_table_whose_quote_never_closes():
    text = 'name,password\nann,"' + "a,b\n" * 100_000
    assert JobMask(Job("jobs", "1", {}), Rules()).scrub(text) == f'name,password\nann,"{MASK}'
