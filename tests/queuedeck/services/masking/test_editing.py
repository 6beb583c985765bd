"""A string that holds a mask can be edited, but never so that its secret shows."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import InvalidInput
from queuecore.model.masking import MASK, Rules
from queuedeck.services.actions import perform
from queuedeck.services.masking import restore
from tests.queuedeck.services.masking.corpus import SECRETS

rules = Rules()
ONE, TWO = "Zq7vK2mXw9Lp4Rt8", "Bn3cY6dHs1Fg5Jk0"


def edited(data, old, new):
    text = json.dumps(data)
    assert old in rules.mask(text)
    return json.loads(restore(rules.mask(text).replace(old, new), text, rules))


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (f"postgres://app:{ONE}@db/shop", "/shop", "/store?ssl=1"),
        (f"postgres://app:{ONE}@db/shop", "@db", "@replica:6432"),
        (f"postgres://app:{ONE}@db/shop", "app:", "reader:"),
        (f"A=1\nDB_PASSWORD={ONE}\nAPI_TOKEN={TWO}", "A=1", "A=2\\nB=3"),
        (f"curl -H 'Authorization: Bearer {ONE}' /v1", "/v1", "/v2"),
        (f"it says {MASK}, token={ONE} good", "good", "fine"),
        (json.dumps({"n": 1, "token": ONE, "url": f"pg://a:{TWO}@db"}), "db", "other"),
    ],
)
def test_the_rest_of_the_string_can_change(text, old, new):
    expected = json.loads(json.dumps({"s": text}).replace(old, new))
    assert edited({"s": text}, old, new) == expected


def test_masks_follow_their_names_when_lines_move_or_go():
    data = {"env": f"A_TOKEN={ONE}\nB_TOKEN={TWO}"}
    both = f"A_TOKEN={MASK}\\nB_TOKEN={MASK}"
    swapped = edited(data, both, f"B_TOKEN={MASK}\\nA_TOKEN={MASK}")
    assert swapped == {"env": f"B_TOKEN={TWO}\nA_TOKEN={ONE}"}
    assert edited(data, both, f"B_TOKEN={MASK}") == {"env": f"B_TOKEN={TWO}"}
    assert edited(data, f"A_TOKEN={MASK}", "A_TOKEN=new") == {"env": f"A_TOKEN=new\nB_TOKEN={TWO}"}


def test_a_masked_key_keeps_its_value():
    data = {"token": ONE, "sent": {ONE: {"n": 1, "pin": 1234}}}
    assert ONE not in rules.mask(json.dumps(data))
    assert edited(data, '"n": 1', '"n": 2') == {"token": ONE, "sent": {ONE: {"n": 2, "pin": 1234}}}


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (f"pg://app:{ONE}@db", f"app:{MASK}@db", f"app@db/{MASK}"),
        (f"pg://app:{ONE}@db", "@db", f"@db/{MASK}"),
        (f"DB_PASSWORD={ONE}", "DB_PASSWORD", "NOTE"),
        (f"PASSWORD={ONE} {TWO}", "PASSWORD=", "x?password="),
        (f"A_TOKEN={ONE}\nB_TOKEN={TWO}", f"A_TOKEN={MASK}\\nB_TOKEN", "C_TOKEN"),
        (json.dumps({"token": ONE}), "token", "note"),
        (json.dumps({"token": ONE}), "{\\", "note {\\"),
    ],
)
def test_an_edit_that_would_show_or_mix_up_secrets_is_refused(text, old, new):
    with pytest.raises(InvalidInput, match="ype the real value|must stay valid JSON"):
        edited({"s": text}, old, new)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(st.sampled_from(SECRETS), st.data())
def test_no_edit_shows_a_secret(case, data):
    text = json.dumps(case, ensure_ascii=False).replace("§", ONE)
    edit = rules.mask(text)
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(edit)))
        typed = data.draw(
            st.sampled_from(["", " ", "x", "=", "'", "\\n", "@", "/", MASK, "token="])
        )
        edit = edit[:start] + typed + edit[start + data.draw(st.integers(0, 9)) :]
    try:
        json.loads(edit)
        saved = restore(edit, text, rules)
    except (json.JSONDecodeError, InvalidInput):
        return
    shown = rules.mask(saved)
    assert not [at for at in range(len(ONE) - 2) if ONE[at : at + 3] in shown]


def test_a_copy_cannot_drop_what_marks_a_repeat_as_secret(caller, queue):
    job = queue.add("sync", {"token": ONE}, opts={"note": f"for {ONE}"})
    with pytest.raises(InvalidInput, match="repeated in opts would show"):
        perform(caller, "duplicate_job", "jobs", job.id, {"data": "{}"})
    assert queue.get_job_counts()["waiting"] == 1


def test_nor_can_a_schedulers_template(caller, queue):
    queue.upsert_job_scheduler("s", every=60, data={"token": ONE}, opts={"note": ONE})
    with pytest.raises(InvalidInput, match="repeated in opts would show"):
        perform(caller, "save_scheduler", "jobs", "s", {"every_ms": 60_000, "data": "{}"})
    assert json.loads(queue.get_job_scheduler("s").data_text) == {"token": ONE}
