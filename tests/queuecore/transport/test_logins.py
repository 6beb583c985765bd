"""TLS, ACL users, Unix sockets, and servers that cannot be used."""

import re
from urllib.parse import quote

import pytest

from queuecore import Connection, ops
from queuecore.errors import LoginRefused, RedisRefused, RedisUnavailable, UnsupportedServer
from queuecore.ops.consume import workers
from queuecore.ops.inspect.server import discover_queues, ping, server_info
from queuecore.ops.inspect.status import queue_statuses
from tests.queuecore.ops.helpers import fill
from tests.queuecore.transport.helpers import working
from tests.queuecore.transport.test_lost_replies import CHANGES, prepared
from tests.support import free_port, wait_until
from tests.support.redis_server import RedisServer
from tests.support.topologies import make_certificate

PASSWORD = "s3cr@t/:?#%ü"
# As docs/how-to/redis.md gives them.
USERS = {
    "app": "~{prefix}:* +@all -@dangerous -client -config -info +cluster|slots",
    "viewer": "%R~{prefix}:* +@read +@connection +@scripting +time -@dangerous",
}


def runs_a_job(url, prefix, connect):
    queue = connect(url).queue("jobs")
    with working(url, prefix, "jobs"):
        return queue.wait_for_result(queue.add("job", "done").id, 30) == "done"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """The server's URL with no options, then the files of the server and of the client."""
    directory, port = tmp_path_factory.mktemp("tls"), free_port()
    server, client = (make_certificate(directory, name) for name in ("server", "client"))
    files = {"tls_cert_file": server[0], "tls_key_file": server[1], "tls_ca_cert_file": client[0]}
    with RedisServer(unix=True, tls_port=port, **files):
        yield f"rediss://127.0.0.1:{port}", server, client


def trusting(server, client):
    return f"ssl_ca_certs={server[0]}&ssl_certfile={client[0]}&ssl_keyfile={client[1]}"


def test_tls_with_a_client_certificate(tls, connect, prefix):
    url, server, client = tls
    assert runs_a_job(f"{url}?{trusting(server, client)}", prefix, connect)


def test_tls_checks_the_certificate_and_the_host_name_unless_told_not_to(tls, connect):
    url, server, client = tls
    with pytest.raises(RedisUnavailable, match="certificate verify failed"):
        ops.run(connect(f"{url}?{trusting(client, client)}", retry_for=0), ping)
    by_name = f"{url.replace('127.0.0.1', 'localhost')}?{trusting(server, client)}"
    with pytest.raises(RedisUnavailable, match="Hostname mismatch"):
        ops.run(connect(by_name, retry_for=0), ping)
    assert ops.run(connect(f"{by_name}&ssl_check_hostname=false"), ping)
    assert ops.run(connect(f"{url}?{trusting(client, client)}&ssl_cert_reqs=CERT_NONE"), ping)


def test_a_missing_certificate_is_an_error_of_ours(tls, connect, tmp_path):
    url, server, _ = tls
    for options in (f"ssl_ca_certs={server[0]}", f"ssl_ca_certs={tmp_path}/none.pem"):
        with pytest.raises(RedisUnavailable):
            ops.run(connect(f"{url}?{options}", retry_for=0), ping)


def test_a_unix_socket_with_a_password_and_a_database(connect, prefix):
    with RedisServer(unix=True, requirepass="secret") as server:
        assert runs_a_job(f"unix://:secret@{server.socket}?db=3", prefix, connect)
        assert list(server.client(password="secret").info("keyspace")) == ["db3"]


@pytest.fixture
def as_user(raw, redis_server, prefix):
    def url(role, *more_rules):
        rules = [*USERS[role].format(prefix=prefix).split(), *more_rules]
        raw.execute_command("ACL", "SETUSER", prefix, "reset", "on", f">{PASSWORD}", *rules)
        return f"redis://{prefix}:{quote(PASSWORD, safe='')}@127.0.0.1:{redis_server.port}"

    yield url
    raw.acl_deluser(prefix)


def test_a_user_denied_client_config_and_info_runs_jobs_and_lists_workers(as_user, prefix):
    url = as_user("app")
    connection = Connection(url, prefix)
    for number, change in enumerate(CHANGES.values()):
        change(prepared(connection.queue(f"queue {number}")))
    with working(url, prefix, "jobs"):
        queue = connection.queue("jobs")
        assert queue.wait_for_result(queue.add("job", 7).id, 30) == 7
        wait_until(lambda: ops.run(connection, workers.list_workers, ["jobs"]))
    info = ops.run(connection, server_info)
    assert info.version and info.used_memory is None
    assert "jobs" in ops.run(connection, discover_queues)


def test_a_user_denied_script_can_do_everything(as_user, connect, raw, subtests):
    connection = connect(as_user("app", "-script"))
    for name, change in CHANGES.items():
        with subtests.test(name):
            queue = prepared(connection.queue(name))
            raw.script_flush()
            change(queue)
    raw.script_flush()
    viewer = connect(as_user("viewer", "-script"))
    assert len(ops.run(viewer, queue_statuses, CHANGES)) >= len(CHANGES) - 1  # One was obliterated.


def test_a_user_who_cannot_write_sees_everything(as_user, connect, queue):
    fill(queue, 2)
    connection = connect(as_user("viewer"))
    seen = connection.queue("jobs")
    assert ops.run(connection, discover_queues) == ["jobs"]
    assert seen.status().counts["waiting"] == len(seen.list_jobs("waiting").items) == 2
    assert seen.get_job("1").data == {"n": 0}
    assert seen.get_leases() == seen.get_job_schedulers() == []
    with pytest.raises(RedisRefused, match="lacks a permission"):
        seen.cancel_job("1")


def test_another_prefix_is_out_of_a_users_reach(as_user, connect):
    with pytest.raises(RedisRefused, match="lacks a permission"):
        connect(as_user("app"), prefix="other").queue("jobs").add("job")


def test_a_user_who_may_not_wait_learns_that_the_job_was_stored(as_user, connect):
    with pytest.raises(RedisUnavailable, match="stored the jobs, but it refused to wait"):
        connect(as_user("app", "-wait") + "?wait_replicas=1").queue("jobs").add("job")


@pytest.mark.parametrize("login", ["", ":bad-secret@", "nobody:bad-secret@"])
def test_a_wrong_password_is_refused_without_retries(login, connect):
    with RedisServer(requirepass="right") as server:
        connection = connect(f"redis://{login}127.0.0.1:{server.port}", retry_for=3600)
        with pytest.raises(LoginRefused, match="refused the user name or password") as raised:
            ops.run(connection, ping)
    assert "secret" not in f"{raised.value} {connection!r}"


def test_a_server_that_quotes_the_password_is_not_repeated(connect):
    with RedisServer(rename_command='AUTH ""') as server, pytest.raises(RedisUnavailable) as raised:
        ops.run(connect(f"redis://:secret@127.0.0.1:{server.port}", retry_for=0), ping)
    assert "unknown command" in str(raised.value)
    assert "secret" not in str(raised.value)


def test_a_database_that_does_not_exist_is_named(connect, redis_url):
    with pytest.raises(RedisUnavailable, match="DB index is out of range"):
        ops.run(connect(redis_url.removesuffix("0") + "99", retry_for=0), ping)


def test_an_old_server_is_refused_by_name_and_version(connect, proxy):
    version = re.compile(rb"(version\r\n)\$\d+\r\n[\d.]+")
    proxy.rewrite = lambda reply: version.sub(rb"\1$6\r\n6.2.14", reply)
    with pytest.raises(UnsupportedServer, match=r"is (Redis|Valkey) 6\.2\.14\. .* Redis 7\.0"):
        connect(proxy.url).queue("jobs").add("job")


def test_a_server_without_hello_is_refused(connect):
    with RedisServer(rename_command='HELLO ""') as server:
        with pytest.raises(UnsupportedServer, match="older than Redis 6"):
            ops.run(connect(server.url), ping)
        assert server.client(protocol=2).dbsize() == 0
