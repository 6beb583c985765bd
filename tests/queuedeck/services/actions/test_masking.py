import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuecore import InvalidInput, Job
from queuecore.model.jsonspans import splice
from queuecore.model.masking.scrubbing import FEW, SHORT, Scrubber
from queuedeck import exactjson, urlnames
from queuedeck.services.masking import MASK, JobMask, Rules, has_masks, masks_a_secret, restore

rules = Rules()


def mask_of(data, **fields):
    return JobMask("jobs", Job("jobs", "1", {"name": "n", "data": json.dumps(data), **fields}))


@pytest.mark.parametrize(
    "key",
    [
        *("password", "Password", "db_password", "PASSWD", "client-secret", "apiKey", "X-Api-Key"),
        *("accessToken", "Authorization", "private_key", "credentials", "cookie", "auth", "cvv"),
        *("smtpPass", "card_number", "tokens"),
    ],
)
def test_secret_looking_keys_are_masked(key):
    assert json.loads(rules.mask(json.dumps({key: "s3cr3t", "n": 1}))) == {key: MASK, "n": 1}


@pytest.mark.parametrize(
    "data",
    [
        {"author": "Ann", "shipping": "dhl", "passenger": "Bo", "key": "photos/1.jpg"},
        {"max_tokens": 100, "token_count": 7, "tokenizer": "bpe", "secretary": "Cy"},
        {"password": None, "has_token": True, "note": "reset my password", "words": ["token", "x"]},
    ],
)
def test_harmless_values_stay(data):
    assert rules.mask(json.dumps(data)) == json.dumps(data)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ('{"auth":{"password":"x","user":"u"}}', '{"auth":{"password":"[masked]","user":"u"}}'),
        (r'{"p\u0061ssword":"x"}', r'{"p\u0061ssword":"[masked]"}'),
        ('{"secret":{"a":[1,{"b":"}"}]},"z":1.10}', '{"secret":"[masked]","z":1.10}'),
        ('[{}, {"pin" : 1234}, []]', '[{}, {"pin" : "[masked]"}, []]'),
        ('{"token":"a","token":"b"}', '{"token":"[masked]","token":"[masked]"}'),
        ('{"a":NaN,"token":"b"}', '{"a":NaN,"token":"[masked]"}'),
        (r'{"body":"{\"token\":\"b\"}"}', r'{"body":"{\"token\":\"[masked]\"}"}'),
        ("{'password': 'not json'}", '"[masked]"'),
        ('{"password":"cut sho', '"[masked]"'),
    ],
    ids=lambda text: text[:30],
)
def test_only_the_secret_changes(text, masked):
    assert rules.mask(text) == masked


ELSEWHERE = [
    {"db": "postgres://app:hunter22@db:5432/shop"},
    {"queue": ["redis://:hunter22@cache"]},
    {"callback": "https://example.com/hook?id=7&access_token=hunter22&x=1"},
    {"body": "password=hunter22&user=ann"},
    {"target": "host=db password=hunter22 port=5432"},
    {"target": "Server=db;Pwd=hunter22;Database=shop"},
    {"note": "sent {'user': 'ann', 'password': 'hunter22'}"},
    {"headers": [["Accept", "*/*"], ["Authorization", "Bearer hunter22"]]},
    {"env": [{"name": "DB_PASSWORD", "kind": "text", "value": "hunter22"}]},
    {"jwt": {"access": "hunter22"}},
    {"auth": {"user": "ann", "key": "hunter22"}},
    {"link": "https://example.com/reset/hunter22", "token": "hunter22"},
    {"body": json.dumps({"url": "amqp://ann:hunter22@broker"})},
]


@pytest.mark.parametrize("data", ELSEWHERE, ids=str)
@pytest.mark.parametrize("slash", ["/", "\\/"])
def test_a_secret_that_is_not_directly_under_its_key_is_masked_scrubbed_and_kept(data, slash):
    text = json.dumps(data).replace("/", slash)
    masked = rules.mask(text)
    assert "hunter22" not in masked
    assert rules.mask(masked) == masked
    assert mask_of(data).scrub("refused hunter22") == f"refused {MASK}"
    assert restore(masked, text, rules) == text
    assert masks_a_secret(masked, rules)


def test_the_rest_of_such_a_value_stays():
    data = {
        "url": "https://ann:pw@example.com:8443/a?token=abc&max_tokens=5&to=bo@example.com",
        "env": [{"name": "TOKEN", "value": "t"}, {"name": "MODE", "value": "fast"}],
        "prize": {"name": "Secret Santa", "value": 20},
    }
    assert json.loads(rules.mask(json.dumps(data))) == {
        "url": f"https://ann:{MASK}@example.com:8443/a?token={MASK}&max_tokens=5&to=bo@example.com",
        "env": [{"name": "TOKEN", "value": MASK}, {"name": "MODE", "value": "fast"}],
        "prize": data["prize"],
    }
    assert not masks_a_secret(json.dumps({"note": f"it says {MASK}"}), rules)


def test_an_error_hides_secrets_that_the_job_does_not_hold():
    text = 'redis://:s3@cache said {"access_token":"s4","n":"1"} for /a?api_key=s5 token=None'
    assert mask_of({}).scrub(text) == re.sub(r"s\d", MASK, text)
    source = "    connect(host, password=settings.PASSWORD)"
    assert mask_of({}).scrub(source) == source


@pytest.mark.parametrize(
    ("original", "before", "after"),
    [
        ('{"name":"token","value":"hunter22"}', '"token"', '"note"'),
        ('{"token":"hunter22","link":"/r/hunter22"}', f'"token":"{MASK}"', '"token":"new"'),
        ('{"db":"pg://a:hunter22@db"}', "pg://a:", "pg a "),
    ],
)
def test_an_edit_cannot_bring_a_secret_to_light(original, before, after):
    with pytest.raises(InvalidInput, match="ype the real value"):
        restore(rules.mask(original).replace(before, after), original, rules)


def test_a_secret_echoed_as_a_number_or_a_key_is_scrubbed():
    mask = mask_of({"pin": 4711, "token": "device-17"}, returnvalue='{"device-17":4711,"n":47}')
    assert json.loads(mask.result) == {MASK: MASK, "n": 47}


def test_a_secret_too_deep_to_parse_is_still_hidden():
    assert "hunter2" not in rules.mask("[" * 50_000 + '{"token":"hunter2"}' + "]" * 50_000)


def test_many_secrets_are_all_scrubbed():
    tokens = [f"sk_{n:05}" for n in range(3000)]
    mask = mask_of({"tokens": tokens}, returnvalue=json.dumps([f"used {t}" for t in tokens]))
    assert set(json.loads(mask.result)) == {f"used {MASK}"}


@given(st.lists(st.text("ab ", min_size=1, max_size=10), max_size=4), st.text("ab .", max_size=30))
def test_no_secret_is_left_however_many_there_are(values, text):
    for others in ([], [f"other{n}" for n in range(FEW + 1)]):
        scrubber = Scrubber([*values, *others])
        left = splice(text, [(*place, MASK) for place in scrubber.add_places(text, [])]).split(MASK)
        assert not [s for s in scrubber.secrets if len(s) >= SHORT and any(s in t for t in left)]
        assert (left == [text]) == (not Scrubber(values).places(text))


def test_patterns_mask_more():
    data = {"Email": "a", "work_iban": 1, "customer": [{"city": "c"}], "city": "d", "emails": 2}
    masked = json.loads(Rules(["email", "*_iban", "customer.city"]).mask(json.dumps(data)))
    assert masked == {**data, "Email": MASK, "work_iban": MASK, "customer": [{"city": MASK}]}


keys = st.sampled_from(["password", "token", "auth", "a", "b", "ü", '"', ""])
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
values = st.recursive(
    scalars | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=12,
)


@given(values, st.sampled_from([None, 2]), st.booleans())
def test_saving_masked_text_unchanged_gives_back_the_original(value, indent, ascii_only):
    text = json.dumps(value, indent=indent, ensure_ascii=ascii_only)
    assert restore(rules.mask(text), text, rules) == text


@given(values)
def test_a_secret_is_hidden_wherever_it_sits(value):
    for data in ([value, {"password": "hunter2"}], {"a": value, "token": [value, "hunter2"]}):
        masked = rules.mask(json.dumps(data))
        assert "hunter2" not in masked
        assert has_masks(masked)


@given(values)
def test_indenting_and_compacting_change_only_white_space(value):
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    assert exactjson.pretty(text) == json.dumps(value, indent=2, ensure_ascii=False)
    assert exactjson.render(exactjson.parse(exactjson.pretty(text))) == text


def test_numbers_keep_their_spelling():
    text = f'[1.10,1e400,-0,1E5,9007199254740993,0.1000000000000000055,{"9" * 5000},"\\ud83d"]'
    assert exactjson.render(exactjson.parse(text)) == text


@pytest.mark.parametrize(
    "edited",
    [
        '{"shown":"[masked]"}',
        '{"users":[{"id":2,"token":"[masked]"}]}',
        '{"users":[{"id":2,"token":"[masked]"},{"id":1,"token":"[masked]"}]}',
        '{"users":[{"id":0,"token":"[masked]"},{"id":1,"token":"[masked]"},{"id":2}]}',
    ],
)
def test_a_mask_that_moved_is_refused(edited):
    original = '{"users":[{"id":1,"token":"one"},{"id":2,"token":"two"}],"password":"p"}'
    with pytest.raises(InvalidInput, match="Type the real value|type the real value"):
        restore(edited, original, rules)


def test_list_items_can_be_edited_and_appended_around_their_masks():
    original = '[{"id":1,"token":"one"},{"id":2,"token":"two"}]'
    for change in (lambda t: t.replace('"id":2', '"id":5'), lambda t: t[:-1] + ',{"id":3}]'):
        assert restore(change(rules.mask(original)), original, rules) == change(original)


def test_secrets_are_scrubbed_in_their_usual_spellings():
    mask = mask_of({"password": 'p@ss "wörd"', "Authorization": "Bearer abc123", "pin": 4711})
    text = r'p@ss "wörd" p@ss \"w\u00f6rd\" p%40ss%20%22w%C3%B6rd%22 key=abc123; pin 4711'
    assert mask.scrub(text) == f"{MASK} {MASK} {MASK} key={MASK}; pin {MASK}"


def test_a_short_secret_is_scrubbed_only_where_it_stands_alone():
    assert mask_of({"password": "x"}).scrub("Exception: 'x' exits") == f"Exception: '{MASK}' exits"


def test_overlapping_secrets_leave_no_piece():
    assert mask_of({"token": "abcdef", "secret": "defghi"}).scrub("<abcdefghi>") == f"<{MASK}>"


def test_a_secret_echoed_in_the_result_is_scrubbed():
    mask = mask_of({"token": "abcdef"}, returnvalue='{"url":"/x?t=abcdef","n":1.0}')
    assert mask.result == '{"url":"/x?t=[masked]","n":1.0}'


@given(st.text() | st.sampled_from([".", "..", "~2F", "a/../b", "%2F", "\ud800"]))
def test_any_name_is_one_safe_path_segment(name):
    segment = urlnames.encode(name)
    assert urlnames.decode(segment) == name
    assert segment not in ("", ".", "..")
    assert not set(segment) & set("/\\%?#\n")


def test_plain_names_appear_as_they_are():
    for name in ("mail", "eu:mail", "repeat:nightly:17", "a.b-c_d", "ü 5", "..."):
        assert urlnames.encode(name) == name
