import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import Job
from queuecore.masking import MASK, JobMask, Rules
from queuedeck.masking import masks_a_secret, restore
from tests.masking.corpus import HARMLESS, NEED_A_RANDOM_VALUE, SECRETS

rules = Rules()
scrub = JobMask(Job("jobs", "1", {}), rules).scrub
VALUES = ["Zq7vK2mXw9Lp4Rt8", "hunter2-x_9", "marmalade"]


def spellings(case):
    """As compact JSON, as PHP would indent and escape it, and inside a string."""
    text = json.dumps(case, ensure_ascii=False, separators=(",", ":"))
    loose = json.dumps(case, ensure_ascii=False, indent=1).replace("/", "\\/")
    return text, loose, json.dumps({"body": f'{{"a": {text}}}'}, ensure_ascii=False)


def test_the_corpus_is_large():
    assert min(len({str(case) for case in cases}) for cases in (SECRETS, HARMLESS)) >= 100


@pytest.mark.parametrize("case", SECRETS, ids=lambda case: str(case)[:60])
def test_a_secret_is_masked_and_the_rest_stays(case):
    for secret in VALUES[: 1 if case in NEED_A_RANDOM_VALUE else None]:
        for text in (spelling.replace("§", secret) for spelling in spellings(case)):
            masked = rules.mask(text)
            assert secret[:5] not in masked and secret[-5:] not in masked, masked
            assert masked.count("keep") == text.count("keep"), masked
            assert restore(masked, text, rules) == text
            assert masks_a_secret(masked, rules), masked
        if isinstance(case, str):
            error = scrub(case.replace("§", secret))
            assert error == json.loads(rules.mask(json.dumps(case.replace("§", secret))))
            assert MASK in error


@pytest.mark.parametrize("case", HARMLESS, ids=lambda case: str(case)[:60])
def test_a_look_alike_stays(case):
    for text in spellings(case):
        assert rules.mask(text) == text, rules.mask(text)
    if isinstance(case, str):
        assert scrub(case) == case


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.sampled_from([-1, None, "İ-p", *SECRETS, *HARMLESS]),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(
                st.sampled_from(["a", "token", "value", "tokens", "token_type"]), inner
            )
        ),
        max_leaves=4,
    )
)
def test_looking_only_at_clues_finds_what_a_whole_walk_does(value):
    text = json.dumps(value, ensure_ascii=False).replace("§", VALUES[0])
    assert rules.find(f'[{text}, ""]') == rules.find(f'[{text}, "\\t"]')


@pytest.mark.parametrize(
    "prefix",
    ["SG." + "a" * 22 + ".", "AIza", "whsec_", "npm_", "hf_", "shpat_", "ya29.", "hvs."],
)
def test_a_vendors_token_needs_no_name(prefix):
    body = "Zq7vK" * 7
    assert body not in scrub(f"401 for {prefix}{body}")
    assert scrub(f"{prefix}config") == f"{prefix}config"
