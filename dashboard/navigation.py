"""Where each page is: a few sections in the top bar, and a section's pages as tabs below it."""

from typing import Any, NamedTuple


class Page(NamedTuple):
    name: str  # Of its route. A view that belongs under it gives this name as its `section`.
    label: str
    key: str = ""  # What follows "g" to reach it.


# A section opens at its first page. The bar is full at eight, so a new page joins a section.
SECTIONS = {
    "Overview": [Page("overview", "Overview", "o")],
    "Jobs": [
        Page("jobs", "Jobs", "j"),
        Page("outbox", "Outbox", "x"),
        Page("waits", "Waits", "i"),
    ],
    "Failures": [Page("failures", "Failures", "f")],
    "Metrics": [
        Page("charts", "Charts", "c"),
        Page("job_types", "Job types", "t"),
        Page("memory", "Memory", "m"),
    ],
    "Workers": [Page("workers", "Workers", "w"), Page("leases", "Leases", "l")],
    "Schedulers": [Page("schedulers", "Schedulers", "s")],
    "Alerts": [Page("alerts", "Alerts", "e"), Page("alert_rules", "Rules", "r")],
    "Audit": [Page("audit", "Audit log", "a"), Page("operations", "Bulk operations", "b")],
}
PAGES = [page for pages in SECTIONS.values() for page in pages]
# These are in the account menu.
ACCOUNT_PAGES = [Page("tokens", "API tokens")]
TEAM_PAGE = Page("team", "Team")  # Only for those who may manage it.


def navigation(current: str) -> dict[str, Any]:
    """The context of the bar and the tabs in frame.html."""
    tabs = next((own for own in SECTIONS.values() if current in (page.name for page in own)), [])
    return {
        "sections": [(label, own[0], own is tabs) for label, own in SECTIONS.items()],
        "tabs": tabs if len(tabs) > 1 else [],
        "pages": PAGES,
    }
