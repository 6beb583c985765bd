"""The manual's examples run as written, and what it names exists.

The Python blocks of a page are one program. A block with a title is added to the file of that name.
"""

import os
import pkgutil
import re
import signal
import sys
from contextlib import ExitStack
from typing import NamedTuple

import django
import pytest
from django.core.management import call_command
from playwright.sync_api import expect

from queuecore import Queue
from queuecore.model.options import OPTIONS
from queuedeck.conf import Config
from scripts import api_reference
from tests.queuedeck.site.programs import QUEUEDECK, Program, environment, run, site_of
from tests.support import ROOT, free_port, wait_until
from tests.support.redis_server import RedisServer, server_program

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TUTORIAL = DOCS / "tutorial.md"
ARCHITECTURE = DOCS / "architecture.md"
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page, replacing=None):
    text = page.read_text()
    for old, new in (replacing or {}).items():
        text = text.replace(old, new)
    return [Block(*found) for found in BLOCK.findall(text)]


def for_this_django():
    return {"from django.tasks": "from django_tasks"} if django.VERSION < (6, 0) else {}


def is_program(block):
    return block.language == "python" and not block.title


def is_module(block):
    return block.language == "python" and bool(block.title)


def is_request(block):
    return block.language == "sh" and re.search(r"^(curl|api) ", block.text, re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def pages_with(kind):
    others = [page for page in PAGES if page not in (TUTORIAL, ARCHITECTURE)]
    return [page for page in others if any(map(kind, blocks(page)))]


def save(block, folder):
    with (folder / block.title).open("a") as file:
        file.write(f"\n{block.text}")


@pytest.fixture
def path_with_commands(tmp_path_factory):
    """A PATH on which `queuedeck` and `python` run this checkout."""
    folder = tmp_path_factory.mktemp("bin")
    commands = {
        "queuedeck": QUEUEDECK,
        "python": ["env", f"PYTHONPATH={ROOT}", sys.executable],
        "redis-server": [server_program()],
    }
    for name, command in commands.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {" ".join(map(str, command))} "$@"\n')
        (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{environment()['PATH']}"


@each(pages_with(is_program))
def test_programs_run(page, tmp_path):
    with RedisServer() as server:
        texts = [
            one.text
            for one in blocks(page, {"redis://localhost:6379": server.url})
            if is_program(one)
        ]
        program = tmp_path / "examples.py"
        program.write_text("\n".join([f"url = {server.url!r}", *texts]))
        run(sys.executable, program, cwd=tmp_path, PYTHONPATH=ROOT)


@each(pages_with(is_module))
def test_modules_work_in_a_new_project(page, tmp_path):
    call_command("startproject", "config", str(tmp_path))
    (tmp_path / "orders").mkdir()
    (tmp_path / "orders" / "__init__.py").touch()
    with RedisServer() as server:
        replacing = {"redis://localhost:6379": server.url.removesuffix("/0")}
        modules = list(filter(is_module, blocks(page, replacing | for_this_django())))
        apps = ["orders"] if page.name == "django.md" else ["orders", "queuedeck"]
        save(Block("python", "config/settings.py", f"INSTALLED_APPS += {apps}"), tmp_path)
        for module in modules:
            save(module, tmp_path)
        names = [module.title.removesuffix(".py").replace("/", ".") for module in modules]
        script = [f"import {', '.join(names)}", "from django.core.management import call_command"]
        script += ["call_command('check', fail_level='WARNING')"]
        if "orders.tests" in names:
            script += ["call_command('test', 'orders.tests')"]
        manage = [sys.executable, "manage.py", "shell", "-c", "\n".join(script)]
        done = run(*manage, cwd=tmp_path, PYTHONPATH=ROOT, QUEUEDECK_REDIS_URL=server.url)
    assert ("Ran 1 test" in done.stderr) == ("orders.tests" in names)


def test_requests_succeed(tmp_path, path_with_commands):
    with RedisServer() as server:
        Queue("emails", server.url).add("welcome")
        variables = {"QUEUEDECK_REDIS_URL": server.url, "QUEUEDECK_DATA_DIR": tmp_path / "data"}
        with Program(*QUEUEDECK, "serve", "--port", 0, **variables) as site:
            replacing = {"http://localhost:8000/": site_of(site.link())}
            script = ['curl() { command curl --fail-with-body --noproxy "*" "$@"; }']
            script.append("ADMIN=$(queuedeck token ann --role admin)")
            for page in pages_with(is_request):
                script.append("TOKEN=$ADMIN")
                for block in blocks(page, replacing):
                    if is_request(block):
                        script.append(block.text)
                    elif block.language == "json":
                        save(block, tmp_path)
            run(
                "bash", "-ec", "\n".join(script), cwd=tmp_path, PATH=path_with_commands, **variables
            )
        assert Queue("emails", server.url).get_job("report-7").state == "delayed"


def test_the_tutorial_can_be_followed(tmp_path, path_with_commands, page):
    redis_port, port = free_port(), free_port()
    steps = iter(blocks(TUTORIAL, {"6390": str(redis_port), ":8000": f":{port}"}))
    assert "pip install" in next(steps).text  # test_installed.py covers installing.
    exports = next(steps).text.replace(". .venv/bin/activate", "")
    options = {"cwd": tmp_path, "PATH": path_with_commands, "QUEUEDECK_PORT": port, "no_proxy": "*"}

    def start():
        command = f"{exports}exec {next(steps).text}"
        return terminals.enter_context(Program("bash", "-ec", command, **options))

    def type_in(command):
        return run("bash", "-ec", exports + command, **options).stdout

    def save_and_run():
        save(next(steps), tmp_path)
        command, _, output = next(steps).text.removeprefix("$ ").partition("\n")
        assert type_in(command) == output

    with ExitStack() as terminals:
        start().wait_for("Ready to accept connections")
        link = start().link()
        page.goto(link)
        emails = Queue("emails", f"redis://localhost:{redis_port}")

        save_and_run()
        page.goto(f"{site_of(link)}queues/emails")  # Without waiting for the scan for queues.
        expect(page.get_by_text("No workers").first).to_be_visible()

        save(next(steps), tmp_path)
        worker = start()
        wait_until(lambda: emails.counts()["failed"] == 1, timeout=60)
        assert emails.counts()["completed"] == 2

        page.get_by_role("link", name="Failures").first.click()
        page.get_by_role("link", name="is not an email address").first.click()
        page.get_by_role("link", name="welcome", exact=True).click()
        page.get_by_role("button", name="Edit data").click()
        dialog = page.get_by_role("dialog")
        dialog.locator("[name=data]").fill('{"to": "cho@example.com"}')
        dialog.get_by_role("button", name="Save").click()
        expect(dialog).to_be_hidden()
        page.get_by_role("button", name="Retry").click()
        wait_until(lambda: emails.get_job("3").result == {"sent_to": "cho@example.com"})

        save_and_run()

        save(next(steps), tmp_path)
        assert worker.stop(signal.SIGINT) == 0
        start()
        wait_until(lambda: emails.counts()["completed"] > 4, timeout=60)
        assert emails.get_job_scheduler("digest").health == "ok"

        type_in(next(steps).text)
        page.goto(site_of(link))
        expect(page.get_by_text("Trying it out").first).to_be_visible()
        page.get_by_role("button", name="Resume").click()
        wait_until(lambda: not emails.is_paused())
    assert not list(steps)


def test_the_architecture_page_quotes_the_source():
    excerpts = [block for block in blocks(ARCHITECTURE) if block.language == "python"]
    assert excerpts
    for _, path, text in excerpts:
        assert " ".join(text.split()) in " ".join((ROOT / path).read_text().split())


def test_the_python_reference_is_current():
    advice = "Run `python -m scripts.api_reference`."
    assert api_reference.PAGE.read_text() == api_reference.generate(), advice


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings.md", [name.upper() for name in Config.__dataclass_fields__]),
        ("job-options.md", OPTIONS),
    ],
)
def test_the_reference_is_complete(page, names):
    text = (DOCS / "reference" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = LINK.findall(CODE.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@each([*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples/shop/README.md"])
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(ROOT / "README.md")}


def test_the_modules_and_files_that_the_manual_names_exist():
    text = "\n".join(page.read_text() for page in PAGES)
    permissions_and_models = {"queuedeck.view", "queuedeck.retry", "queuedeck.OutboxEntry"}
    for name in set(re.findall(r"`(queue(?:core|deck)(?:\.[A-Za-z_]+)+)[`(]", text)):
        if name not in permissions_and_models:
            pkgutil.resolve_name(name)
    folders = "api|bench|dashboard|docs|queuecore|queuedeck|scripts|static|templates|tests"
    paths = set(re.findall(rf"`((?:{folders})/[\w./-]+)`", text))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_the_source_names_exist():
    folders = ("api", "bench", "dashboard", "queuecore", "queuedeck", "scripts", "tests")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
