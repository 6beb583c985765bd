"""The standalone site on a PostgreSQL that goes away."""

from contextlib import ExitStack
from urllib.parse import quote

from tests.queuedeck.site.programs import QUEUEDECK, Browser, Program, site_of
from tests.support.sql_servers import postgres


def test_every_interface_says_that_the_database_is_down(tmp_path, redis_url, prefix):
    with ExitStack() as running, ExitStack() as database:
        folder = database.enter_context(postgres())["HOST"]
        place = {
            "DATABASE_URL": f"postgres://test@{quote(folder, safe='')}/postgres",
            "QUEUEDECK_DATA_DIR": tmp_path,
            "QUEUEDECK_REDIS_URL": redis_url,
            "QUEUEDECK_PREFIX": prefix,
        }
        program = running.enter_context(Program(*QUEUEDECK, "serve", "--port", "0", **place))
        browser = running.enter_context(Browser())
        assert browser.get(link := program.link()).ok
        database.close()

        url = site_of(link)
        for path in ("", "jobs", "admin/", "admin/queuedeck/queue/", "api/v1/queues", "metrics"):
            answer = browser.get(url + path)
            assert (answer.status_code, "cannot be reached" in answer.text) == (503, True), path
            assert folder not in answer.text
        for path in ("api/v1/docs", "api/v1/openapi.json", "password", "login/abc"):
            assert browser.get(url + path).status_code != 500, path
        refresh = browser.get(url, headers={"HX-Request-Type": "partial", "HX-Source": "main#main"})
        assert refresh.headers["Queuedeck-Outage"] == "database"
        assert browser.get(f"{url}healthz").ok
