"""The built package, in an environment of its own, away from the checkout."""

import shutil
import signal
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from queuecore import Queue
from queuedeck.site.datadir import DataDir
from tests.queuedeck.site.programs import Browser, Program, run, site_of
from tests.support import ROOT

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
HOST_SETTINGS = """
DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1"]
INSTALLED_APPS += ["api", "dashboard"]
MIDDLEWARE.insert(1, "whitenoise.middleware.WhiteNoiseMiddleware")
STATIC_ROOT = Path(__file__).parent.parent / "collected"
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as one commit, without what git ignores."""
    path = tmp_path_factory.mktemp("source") / "queuedeck.git"
    run("git", "init", "--quiet", "--bare", path)
    git = ("git", "--git-dir", path, "--work-tree", ROOT)
    run(*git, "add", "--all", cwd=ROOT)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, *identity, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=All")
    return path


@pytest.fixture(scope="module")
def programs(repository, tmp_path_factory):
    """The bin directory of a new environment with the wheel that pip builds from the git URL."""
    path = tmp_path_factory.mktemp("installed")
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", path, f"git+file://{repository}")
    run(sys.executable, "-m", "venv", "--without-pip", path)
    (wheel,) = path.glob("*.whl")
    run(*PIP, "--python", path / "bin/python", "install", "--no-deps", "--no-compile", wheel)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": path}))
    installed = {one.name for one in packages.iterdir() if one.suffix != ".dist-info"}
    assert installed == {"queuecore", "queuedeck"}
    (info,) = packages.glob("*.dist-info")
    link_dependencies(metadata.PathDistribution(info), packages)
    return path / "bin"


def link_dependencies(distribution, packages, extras=()):
    """Only what the wheel declares, from this environment: quicker than a download, and offline."""
    for needed in map(Requirement, distribution.requires or ()):
        if needed.marker and not any(needed.marker.evaluate({"extra": e}) for e in ("", *extras)):
            continue
        found = metadata.distribution(needed.name)
        assert needed.specifier.contains(found.version, prereleases=True), needed
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(found.locate_file(top))
        link_dependencies(found, packages, needed.extras)


def test_demo_and_serve(programs, tmp_path):
    queuedeck = programs / "queuedeck"
    with Program(queuedeck, "demo", "--port=0", cwd=tmp_path) as demo:
        data = DataDir(tmp_path / "data")
        with Program(queuedeck, "serve", "--port=0", "--data-dir=data", cwd=tmp_path) as serve:
            serve.link()
            Queue("webhooks", data.redis_url).add("job")
            for program in (serve, demo):
                browser = Browser()
                assets = browser.assets(browser.get(program.link()))
                assert {asset.url.rpartition(".")[2] for asset in assets} == {"css", "js"}
                queue = browser.get(f"{site_of(program.link())}api/v1/queues/webhooks").json()
                assert sum(queue["counts"].values()) > 0
                assert program.stop(signal.SIGINT) == 0


def test_a_host_project_with_its_own_api_and_dashboard(programs, tmp_path, redis_url, prefix):
    host = shutil.copytree(
        ROOT / "examples/shop", tmp_path / "host", ignore=shutil.ignore_patterns("*.sqlite3")
    )
    for app in ("api", "dashboard"):
        (host / app).mkdir()
        (host / app / "__init__.py").touch()
        (host / app / "urls.py").write_text("raise AssertionError('These are the host\\'s own.')")
    with (host / "config/settings.py").open("a") as settings:
        settings.write(HOST_SETTINGS)
    manage = (programs / "python", "manage.py")
    where = {"cwd": host, "QUEUEDECK_REDIS_URL": redis_url, "QUEUEDECK_PREFIX": prefix}
    run(*manage, "migrate", **where)
    run(*manage, "collectstatic", **where)
    user = ("--noinput", "--username=boss", "--email=boss@example.com")
    run(*manage, "createsuperuser", *user, DJANGO_SUPERUSER_PASSWORD="a phrase", **where)
    Queue("of-the-host", redis_url, prefix).add("job")

    with Program(*manage, "queuedeck_serve", "--port=0", **where) as serve:
        url = serve.wait_for(r"http://\S+")
        browser = Browser()
        page = browser.submit(
            f"{url}admin/login/?next=/jobs/", username="boss", password="a phrase"
        )
        assert "of-the-host" in page.text
        browser.assets(page)
        assert browser.get(f"{url}jobs/api/v1/queues/of-the-host").json()["counts"]["waiting"] == 1
