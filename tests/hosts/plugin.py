"""Lets tests that were written for one database run in a project with several."""

import pytest
from django.conf import settings


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """pytest-django would give each test only "default", which is empty there."""
    aliases = [alias for alias in settings.DATABASES if alias != "default"]
    for item in items if aliases else ():
        mark = item.get_closest_marker("django_db")
        if mark or {"db", "transactional_db", "live_server"} & set(item.fixturenames):
            options = {**(mark.kwargs if mark else {}), "databases": aliases}
            item.add_marker(pytest.mark.django_db(**options), append=False)
