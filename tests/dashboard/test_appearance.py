"""Every page in a browser: accessible in both themes, within a phone's width, dense and small."""

from itertools import product

from django.contrib.auth.forms import AuthenticationForm
from django.template.loader import render_to_string
from playwright.sync_api import expect

from queuecore.ops.inspect.attempts import Position
from queuedeck.auth.access import Caller
from queuedeck.models.job_types import AttemptMark
from queuedeck.services.actions import perform
from queuedeck.services.job_types import store
from queuedeck.services.queries.scope import visible_queues
from queuedeck.templatetags.queuedeck_links import action_url
from tests.queuecore.ops.helpers import claim, fail_next, fill
from tests.queuedeck.services.queries.attempts import stats_of
from tests.queuedeck.services.queries.helpers import now_ms
from tests.support import ROOT, wait_until

AXE = ROOT / "tests" / "node" / "node_modules" / "axe-core" / "axe.min.js"
# Makes any system font wider than the widest in common use.
WIDE_LETTERS = "0.08em"
# Room is scarcest just above each breakpoint.
WIDTHS = (375, 861, 960, 1061, 1181, 1261, 1400)
# The dark theme differs only in colour.
FINDINGS = """async () => {
  const found = [];
  const colours = {runOnly: ["color-contrast", "link-in-text-block"]};
  for (const [theme, only] of [["light", {}], ["dark", colours]]) {
    document.documentElement.dataset.theme = theme;
    const {violations} = await axe.run({resultTypes: ["violations"], preload: false, ...only});
    for (const {id, impact, nodes} of violations) {
      if (["serious", "critical"].includes(impact)) found.push(`${theme} ${id} ${nodes[0].html}`);
    }
  }
  return found;
}"""
OVERFLOW = "document.documentElement.scrollWidth - innerWidth"
FIGURES = ("/job-types", "/memory")


def test_every_page_is_accessible_and_fits_a_phone(console, every_page):
    console.add_init_script(path=AXE)
    console.add_init_script("sessionStorage['queuedeck-live'] = 'off'")
    dialogs = [action_url("save_scheduler"), action_url("clean_queue", "mail"), "/shortcuts"]
    faults = {}
    for address in [*every_page, *dialogs, "/queues/none", "/jobs?q=attempts:many"]:
        console.set_viewport_size({"width": 1400, "height": 900})
        console.goto(address)
        faults[address] = console.evaluate(FINDINGS)
        console.set_viewport_size({"width": 375, "height": 700})
        if (overflow := console.evaluate(OVERFLOW)) > 0:
            faults[address].append(f"{overflow} px too wide")

    console.goto("/jobs")
    console.check("#pick-all")
    faults["ticked"] = console.evaluate(FINDINGS)
    console.keyboard.press("Control+k")
    expect(console.locator("#jump li").first).to_be_visible()
    faults["jump"] = console.evaluate(FINDINGS)
    report = [f"{address}: {fault}" for address, found in faults.items() for fault in found]
    assert not report, "\n".join(report)


def test_long_names_push_no_button_out_of_sight(console, connection, caller, running):
    name = "production-eu-west-1.customer-notifications.transactional-email"
    queue = connection.queue(name)
    queue.add(name)
    fail_next(queue)
    queue.add(name, job_id=name)
    claim(queue)
    queue.add(name, delay=3600)
    queue.upsert_job_scheduler(name, "*/7 1-5 1,15 * *", tz="America/Argentina/Buenos_Aires")
    perform(caller, "pause_queue", name, reason=name)
    found = {now_ms() // 60_000 * 60: {name: stats_of(1_234_567, 12_345, 123_456, 75_000)}}
    store.record(AttemptMark(queue=name), found, Position(), now_ms())
    hidden = {}
    with running(name, lambda job: None):
        for address in ("/", "/jobs", "/leases", "/schedulers", "/workers", "/audit", *FIGURES):
            console.goto(address)
            for spacing, width in product(("normal", WIDE_LETTERS), WIDTHS):
                console.evaluate("gap => document.body.style.letterSpacing = gap", spacing)
                console.set_viewport_size({"width": width, "height": 700})
                table = console.locator("main .scroll")
                if pixels := table.evaluate("box => box.scrollWidth - box.clientWidth"):
                    hidden[address, spacing, width] = pixels
    assert not hidden, str(hidden)


def test_the_standalone_sites_own_pages_are_accessible(page, live_server):
    page.add_init_script(path=AXE)
    context = {"form": AuthenticationForm(data={}), "title": "Gone", "message": "Sorry."}
    for name in ("login", "password", "error"):
        html = render_to_string(f"queuedeck/site/{name}.html", context)
        page.route(
            "**/shown",
            lambda route, _, html=html: route.fulfill(body=html, content_type="text/html"),
        )
        page.goto(f"{live_server.url}/shown")
        assert page.evaluate(FINDINGS) == []


def test_twenty_rows_show_and_a_cold_page_is_under_200_kb_uncompressed(
    signed_in, administrator, connection, queue
):
    fill(queue, 60)

    def load(address):
        page = signed_in(administrator)
        page.goto(address)
        return page, page.evaluate(
            """["navigation", "resource"].flatMap(type => performance.getEntriesByType(type))
               .reduce((sum, entry) => sum + entry.decodedBodySize, 0)"""
        )

    page, size = load("/")
    expect(page.locator("#charts")).to_be_visible()
    assert 50_000 < size < 200_000
    for number in range(200):
        connection.queue(f"queue-{number}").add("job")
    wait_until(lambda: len(visible_queues(Caller.system())) == 201)
    assert load("/")[1] < 200_000
    page, size = load("/jobs")
    assert size < 200_000
    expect(page.locator("#rows tr").nth(19)).to_be_in_viewport(ratio=1)
