import logging
import socketserver
import threading

import pytest
from django.core.management import CommandError, call_command

from queuedeck.logs import PlainFormatter
from tests.queuedeck.site.programs import QUEUEDECK, run


class OldRedis(socketserver.BaseRequestHandler):
    """Answers the greeting as Redis 6.2 does, which is as far as Queuedeck may get."""

    def handle(self):
        while self.request.recv(4096):
            self.request.sendall(b"*4\r\n+server\r\n+redis\r\n+version\r\n+6.2.14\r\n")


def test_an_unsupported_server_is_refused_by_name_and_version(tmp_path):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OldRedis) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"redis://127.0.0.1:{server.server_address[1]}"
        try:
            done = run(
                *QUEUEDECK,
                "serve",
                "--port=0",
                "--redis",
                url,
                ok=False,
                HOME=tmp_path,
                XDG_DATA_HOME="",
            )
        finally:
            server.shutdown()
    assert "Redis 6.2.14" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["serv"], {}, "no command 'serv'"),
        (["serve", "--port", "70000"], {}, "0 to 65535"),
        (["serve", "--config", "missing.toml"], {}, "missing.toml"),
        (["serve", "--redis", "http://:hunter2@localhost"], {}, "redis://"),
        (["serve"], {"DATABASE_URL": "what://me:hunter2@localhost/x"}, "DATABASE_URL"),
        (["demo", "--redis", "redis://:hunter2@localhost"], {}, "Redis of its own"),
    ],
)
def test_mistakes_are_named_and_passwords_are_not(tmp_path, arguments, variables, cause):
    variables = {"QUEUEDECK_DATA_DIR": tmp_path, "QUEUEDECK_PORT": 0, **variables}
    error = run(*QUEUEDECK, *arguments, ok=False, **variables).stderr
    assert cause in error
    assert "Traceback" not in error and "hunter2" not in error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["queuedeck_token", "two words"], "Cannot create the user"),
        (["queuedeck_token", "admin", "--role=viewer"], "is a superuser"),
        (["queuedeck_serve", "--read-only"], "use the QUEUEDECK setting"),
        (["queuedeck_login_link"], "standalone site"),
    ],
)
def test_refusals_in_a_host_project(deck, admin_user, django_user_model, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        call_command(*arguments)
    assert django_user_model.objects.get() == admin_user


@pytest.mark.parametrize(
    "url", ["redis://:hunter2@h", "rediss://me:hun@ter2@h/0", "unix:///s?db=1&password=hunter2"]
)
def test_log_lines_leave_out_passwords(url):
    line = PlainFormatter().format(logging.makeLogRecord({"msg": f"Cannot reach {url} now"}))
    assert "ter2" not in line
    assert line.endswith(" now")
