"""The manual's examples run as written, and its links lead somewhere."""

import re
import sys

import pytest

from tests.queuedeck.site.programs import run
from tests.support import ROOT
from tests.support.redis_server import RedisServer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block with a title after its language is a fragment of some file.
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FRAGMENT = re.compile(r"^```python title.*?\n(.*?)^```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    with RedisServer() as server:
        program = tmp_path / "examples.py"
        program.write_text("\n".join([f"url = {server.url!r}", *EXAMPLE.findall(page.read_text())]))
        assert "Traceback" not in run(sys.executable, program, cwd=tmp_path).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_fragments_compile_and_links_resolve(page):
    text = page.read_text()
    for fragment in FRAGMENT.findall(text):
        compile(fragment, page.name, "exec")
    for path, anchor in LINK.findall(CODE.sub("", text)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
