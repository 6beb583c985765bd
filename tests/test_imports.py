"""Imports run one way: api, dashboard -> queuedeck -> queuecore -> Redis."""

import ast
from importlib.util import resolve_name

import pytest

from tests.support import ROOT

API, DASHBOARD = "queuedeck.api", "queuedeck.dashboard"
# Folder: its package, and what it may not import. The front ends have no top-level names.
LAYERS = {
    "queuecore": ("queuecore", ["queuedeck", "django", "django_tasks", "rest_framework"]),
    "queuedeck": ("queuedeck", [API, DASHBOARD, "redis", "hiredis"]),
    "api": (API, [DASHBOARD, "redis", "hiredis"]),
    "dashboard": (DASHBOARD, [API, "redis", "hiredis"]),
}
NEVER = ["api", "dashboard", "tests", "bench"]


def imported_names(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden_imports(source, package, banned):
    starts = tuple(f"{name}." for name in banned)
    return [name for name in imported_names(source, package) if f"{name}.".startswith(starts)]


@pytest.mark.parametrize("folder", LAYERS)
def test_layer_imports_only_what_is_below_it(folder):
    top, banned = LAYERS[folder]
    # rglob does not follow the symlinks from queuedeck/ to the front ends.
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    found = {}
    for file in files:
        package = ".".join([top, *file.relative_to(ROOT / folder).parent.parts])
        if names := forbidden_imports(file.read_text(), package, banned + NEVER):
            found[str(file.relative_to(ROOT))] = names
    assert found == {}


@pytest.mark.parametrize(
    "source",
    ["import queuedeck.api.views", "from queuedeck import api", "def f():\n from ..api import x"],
)
def test_each_spelling_of_an_import_is_seen(source):
    assert forbidden_imports(source, DASHBOARD, [API])
