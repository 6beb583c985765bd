"""Reading Redis URLs. Nothing here connects."""

from urllib.parse import quote

import pytest
import redis
import redis.asyncio
from hypothesis import given
from hypothesis import strategies as st

from queuecore.errors import InvalidInput
from queuecore.transport.address import parse_address


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://", "redis://localhost:6379"),
        (" REDIS://Cache:7000/0\n", "redis://cache:7000"),
        ("redis://me:secret@cache/3/", "redis://cache:6379/3"),
        ("redis://:sec@ret@cache?db=2", "redis://cache:6379/2"),
        ("redis://cache?password=secret@1", "redis://cache:6379"),
        ("redis://[::1]:7000", "redis://[::1]:7000"),
        ("redis://cache?max_connections=5&protocol=3&db=", "redis://cache:6379"),
        ("rediss://cache?ssl_cert_reqs=CERT_REQUIRED", "rediss://cache:6379"),
        ("unix://:secret@/run/my%20redis.sock?db=1", "unix:///run/my redis.sock?db=1"),
        ("redis+sentinel://:secret@a,b:1/main/2", "redis+sentinel://a:26379,b:1/main/2"),
        ("rediss+cluster://me:secret@a,[::1]:1/0", "rediss+cluster://a:6379,[::1]:1"),
    ],
)
def test_a_url_is_shown_without_its_password(url, shown):
    address = parse_address(url)
    assert str(address) == shown
    assert "secret" not in repr(address)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "starts with redis://"),
        ("cache:6379", "starts with redis://"),
        ("http://:secret@cache", "starts with redis://"),
        ("unix+cluster:///run/redis.sock", "starts with redis://"),
        ("unix://", "cannot be read"),
        ("unix://run/redis.sock", "cannot be read"),
        ("redis://cache:port", "cannot be read"),
        ("redis://cache:70000", "cannot be read"),
        ("redis://cache/-1", "cannot be read"),
        ("redis://a..b", "cannot be read"),
        ("redis://:12/secret@cache", "percent-encode"),
        ("redis://:12#secret@cache", "percent-encode"),
        ("redis://:12?secret=3@cache", "percent-encode"),
        ("redis://:12?secret@cache", "percent-encode"),
        ("redis://a,b", "lists several hosts"),
        ("redis+sentinel://a", "names its service"),
        ("redis+cluster://a/1", "only database 0"),
        ("redis://cache?ssl_ca_certs=ca.pem", "must start with rediss"),
        ("redis://cache?wait_replica=1", "unknown option: wait_replica"),
        ("redis://cache?wait_replicas=-1", "invalid value for wait_replicas"),
        ("redis://cache?wait_timeout=0", "invalid value for wait_timeout"),
        ("redis://cache?socket_timeout=nan", "invalid value for socket_timeout"),
        ("rediss://cache?ssl_check_hostname=maybe", "invalid value for ssl_check_hostname"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, message):
    with pytest.raises(InvalidInput, match=message) as raised:
        parse_address(url)
    assert "secret" not in str(raised.value)


def test_sentinel_gets_its_own_login_and_the_same_tls():
    address = parse_address(
        "rediss+sentinel://me:a@s/main/2?sentinel_password=b&ssl_cert_reqs=none"
    )
    links = [address.link(redis, node, 1, 1) for node in [("s", 26379), ("primary", 6379)]]
    assert [(link.username, link.password, link.db) for link in links] == [
        (None, "b", 0),
        ("me", "a", 2),
    ]
    assert {link.cert_reqs for link in links} == {0}


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_escaped_password_is_read_exactly(password):
    url = f"redis://:{quote(password, safe='')}@cache"
    assert parse_address(url).options["password"] == password


PIECES = [*":/@?&=,[]%#.-0 \0ü\ud800", "a", "1", "db", "%00", "socket_keepalive", "ssl_min_version"]


@given(
    st.sampled_from(["redis", "rediss", "unix", "redis+sentinel", "rediss+cluster"]),
    st.lists(st.sampled_from(PIECES), max_size=8),
)
def test_any_text_is_refused_or_gives_a_link(scheme, pieces):
    try:
        address = parse_address(f"{scheme}://{''.join(pieces)}")
    except InvalidInput:
        return
    for library in (redis, redis.asyncio):
        assert address.link(library, address.nodes[0], 1, 1).socket_timeout == 1
