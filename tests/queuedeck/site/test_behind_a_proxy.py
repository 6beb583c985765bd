"""A read-only site on two given Redis connections, under /ops/jobs/ behind a TLS proxy."""

import re
from types import SimpleNamespace

import pytest
from django.core.exceptions import ImproperlyConfigured

from queuecore import Queue
from queuedeck.site.proxy import PublicUrl
from tests.queuedeck.site.programs import QUEUEDECK, Browser, Program, run
from tests.support.redis_server import RedisServer

ORIGIN = "https://ops.example.com"
PUBLIC = f"{ORIGIN}/ops/jobs/"
PASSWORD = "s3cret-of-redis"


class Proxy:
    """Passes requests to the site on loopback as a proxy does, and keeps a browser's cookies."""

    def __init__(self, port):
        self.site = f"http://127.0.0.1:{port}"
        self.cookies = {}

    def send(self, url, method="GET", client="192.0.2.1", headers=(), **options):
        headers = {"X-Forwarded-For": client, **dict(headers)}
        answer = Browser().request(
            method,
            self.site + url.removeprefix(ORIGIN),
            headers=headers,
            cookies=self.cookies,
            allow_redirects=False,
            **options,
        )
        self.cookies |= answer.cookies.get_dict()
        return answer


@pytest.fixture(scope="module")
def site(tmp_path_factory, redis_url):
    directory = tmp_path_factory.mktemp("proxy")
    config = directory / "queuedeck.toml"
    text = f'\ufeff[connections.eu]\r\nredis_url = "{redis_url}"\r\nprefix = "proxy-eu"\r\n'
    config.write_text(text)
    with RedisServer(requirepass=PASSWORD) as redis:
        url = redis.url.replace("//", f"//:{PASSWORD}@")
        Queue("mail", url).add("job")
        Queue("mail", redis_url, prefix="proxy-eu").add("job")
        flags = ("--redis", url, "--config", config, "--public-url", PUBLIC, "--read-only")
        with Program(
            *QUEUEDECK, "serve", "--port=0", *flags, QUEUEDECK_DATA_DIR=directory
        ) as serve:
            link = serve.link()
            port = re.search(r"on port (\d+)", serve.output)[1]
            proxy = Proxy(port)
            token = run(*QUEUEDECK, "token", "robot", "--role=admin", "--data-dir", directory)
            yield SimpleNamespace(
                serve=serve,
                port=port,
                proxy=proxy,
                arrival=proxy.send(link),
                bearer={"Authorization": f"Bearer {token.stdout.strip()}"},
            )


def test_redirects_and_cookies_keep_the_prefix(site):
    assert site.arrival.headers["Location"] == "/ops/jobs/"
    assert {(one.path, one.secure) for one in site.arrival.cookies} == {("/ops/jobs", True)}
    for path in ("/ops/jobs/", "/ops/jobs", "/"):  # The last as from a proxy that strips it.
        assert Proxy(site.port).send(path).headers["Location"] == "/ops/jobs/login?next=/ops/jobs/"


@pytest.mark.parametrize("page", ["", "jobs", "admin/", "password"])
def test_links_polling_and_static_files_keep_the_prefix(site, page):
    html = site.proxy.send(PUBLIC + page).text
    paths = set(re.findall(r'(?:href|src|action|hx-get|hx-post)="(/[^"]*)"', html))
    assert paths
    assert [path for path in paths if not f"{path}/".startswith("/ops/jobs/")] == []
    assets = [path for path in paths if "/static/" in path]
    assert {site.proxy.send(path).status_code for path in assets} == {200}


def test_rest_lists_both_connections_at_the_public_address(site):
    forged = {**site.bearer, "Host": "evil.example.com", "X-Forwarded-Host": "evil.example.com"}
    queues = Proxy(site.port).send(f"{PUBLIC}api/v1/queues", headers=forged).json()["results"]
    assert {queue["name"] for queue in queues} == {"mail", "eu:mail"}
    assert all(queue["url"].startswith((PUBLIC, "/ops/jobs/")) for queue in queues)


def test_read_only_refuses_a_change(site):
    answer = Proxy(site.port).send(f"{PUBLIC}api/v1/queues/mail/pause", "POST", headers=site.bearer)
    assert (answer.status_code, answer.json()["code"]) == (403, "read_only")


def test_forms_work_from_the_public_origin_only(site):
    proxy = Proxy(site.port)
    proxy.send(f"{PUBLIC}login")
    form = {"csrfmiddlewaretoken": proxy.cookies["csrftoken"]}
    for origin, status in ((ORIGIN, 200), ("http://ops.example.com", 403)):
        answer = proxy.send(f"{PUBLIC}login", "POST", headers={"Origin": origin}, data=form)
        assert answer.status_code == status


def test_the_redis_password_is_in_no_process_title_and_no_output(site):
    assert PASSWORD not in " ".join(site.serve.family().values()) + site.serve.output


def test_only_the_address_that_the_proxy_added_is_believed():
    environ = {"PATH_INFO": "/ops/jobsx", "HTTP_X_FORWARDED_FOR": "10.0.0.1, 192.0.2.7"}
    PublicUrl.parse("HTTPS://Ops.example.com:443/ops/jobs").rewrite(environ)
    assert environ["REMOTE_ADDR"] == "192.0.2.7"
    assert (environ["HTTP_HOST"], environ["PATH_INFO"]) == ("ops.example.com", "/ops/jobsx")


@pytest.mark.parametrize("url", ["/ops/", "ops.example.com", "https://a/b?c", "https://a/../b"])
def test_a_bad_public_url_is_explained(url):
    with pytest.raises(ImproperlyConfigured, match="must look like"):
        PublicUrl.parse(url)
