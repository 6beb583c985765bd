"""The console beside bull-board, on 201 queues of which one holds a million jobs."""

import json
import time

from playwright.sync_api import sync_playwright

from bench import peers
from bench.report import Row
from bench.stage import QUEUE
from bench.web import Site, serve
from tests.support.browser import launch

SMALL_QUEUES = [f"queue-{number:03}" for number in range(200)]
NEEDLE = "customer-42@example.com"
# A title, our path, bull-board's path, and text that shows that the content is there.
PAGES = (
    ("overview", "/", "/", "queue-001"),
    ("job list", f"/jobs?queue={QUEUE}&state=waiting", f"/queue/{QUEUE}?status=waiting", "marked"),
)
BOARD_LIST = f"/api/queues?activeQueue={QUEUE}&status=waiting&page=1&jobsPerPage=50"
ROUTES = (
    ("all queues", "/api/v1/queues", "/api/queues"),
    ("50 jobs", f"/api/v1/jobs?queue={QUEUE}&state=waiting&limit=50", BOARD_LIST),
    ("one job", f"/api/v1/queues/{QUEUE}/jobs/7", f"/api/queues/{QUEUE}/7"),
)
# Chromium reports when it painted an element that bears the attribute `elementtiming`.
WHEN_PAINTED = """text => new Promise(done => {
    new PerformanceObserver(seen => done(seen.getEntries()[0].renderTime))
        .observe({type: "element"});
    const watch = new MutationObserver(() => {
        let node = document.evaluate(`//body//text()[contains(., "${text}")]/..`, document)
            .iterateNext();
        if (node) watch.disconnect();
        for (; node; node = node.parentElement) node.setAttribute("elementtiming", "");
    });
    watch.observe(document, {childList: true, subtree: true});
})"""


def fill(stage, jobs):
    stage.clear()
    for name in SMALL_QUEUES:
        stage.fill(20, queue=stage.connection.queue(name))
    # The two consoles list from opposite ends.
    stage.queue.add("marked", {})
    stage.fill(jobs // 2)
    stage.queue.add("job", {"to": NEEDLE})
    stage.fill(jobs - jobs // 2 - 3)
    stage.queue.add("marked", {})


def new_context(browser, site):
    context = browser.new_context(viewport={"width": 1400, "height": 900})
    context.add_cookies([{"name": n, "value": v, "url": site.url} for n, v in site.cookies.items()])
    return context


def load_cold(browser, site, path, text, elsewhere):
    """Ms from the start of navigation until the text is painted, and KB received. No cache."""
    with new_context(browser, site) as context:
        page = context.new_page()
        # bull-board asks another host for its fonts. It is spared that wait, and those bytes.
        devtools = context.new_cdp_session(page)
        devtools.send("Network.enable")
        devtools.send("Network.setBlockedURLs", {"urls": ["https://*"]})
        # As when a link is followed: from another site, in a browser that has come to rest.
        page.goto(elsewhere)
        time.sleep(0.5)
        page.add_init_script(f"window.painted = ({WHEN_PAINTED})({json.dumps(text)})")
        page.goto(site.url + path, wait_until="commit")
        ms = page.evaluate("painted")
        page.wait_for_load_state("load")
        entries = page.evaluate("performance.getEntries().map(entry => entry.transferSize || 0)")
    return ms, sum(entries) / 1000


def pages(browser, sites, runs):
    rows = []
    elsewhere = sites["ours"].url.replace("127.0.0.1", "localhost") + "/healthz"
    for title, *paths, text in PAGES:
        took = Row(f"Cold page load: {title}", "ms", target=2)
        size = Row(f"Bytes of that load: {title}", "KB", target=4)
        for run in range(5 * runs + 1):
            for (side, site), path in zip(sites.items(), paths, strict=True):
                ms, kilobytes = load_cold(browser, site, path, text, elsewhere)
                if run:
                    took.add(side, ms)
                    size.add(side, kilobytes)
        rows += [took, size]
    return rows


def routes(sites, runs):
    rows = []
    for title, *paths in ROUTES:
        rows.append(Row(f"REST: {title}", "ms", target=2))
        for _ in range(runs):
            for (side, site), path in zip(sites.items(), paths, strict=True):
                rows[-1].add(side, site.median_ms(path, 100))
    return rows


def search(stage, site, jobs, runs):
    row = Row(f"Search {jobs:,} jobs for text", "s", target=6)
    for _ in range(runs):
        site.reconnect()
        start = time.perf_counter()
        hits = sum(len(page["results"]) for page in site.follow(f"/jobs?queue={QUEUE}&q={NEEDLE}"))
        row.add("ours", time.perf_counter() - start)
        report = stage.play(peers.node("bullmq.js"), "search", jobs=jobs, needle=NEEDLE)
        row.add("peer", report["seconds"], "paging through BullMQ")
        assert hits == report["hits"] == 1
    return row


def open_dashboards(stage, browser, site, seconds=60):
    """The scan for queues runs with no page open too, and varies by more than the pages cost."""
    with new_context(browser, site) as context:
        for number in range(20):
            context.new_page().goto(site.url + PAGES[number % 2][1])
        stage.redis.config_resetstat()
        cpu = stage.cpu_seconds()
        time.sleep(seconds)
        cpu = stage.cpu_seconds() - cpu
        scans = stage.redis.info("commandstats")["cmdstat_scan"]["usec"] / 1e6
    pages = Row("Redis CPU with 20 open dashboards, less the scan", "% of a core", most=5)
    scan = Row("Redis CPU for the scan for queues, with or without them", "% of a core")
    pages.add("ours", (cpu - scans) / seconds * 100)
    scan.add("ours", scans / seconds * 100)
    return [pages, scan]


def measure(stage, runs, size):
    jobs, queues = size(1_000_000), [QUEUE, *SMALL_QUEUES]
    fill(stage, jobs)
    with serve(stage, len(queues)) as ours, sync_playwright() as playwright:
        browser = launch(playwright)
        with stage.start(peers.node("board.js"), "serve", queues=queues) as started:
            sites = {"ours": ours, "peer": Site(f"http://127.0.0.1:{started()['port']}")}
            rows = pages(browser, sites, runs) + routes(sites, runs)
        return [*rows, search(stage, ours, jobs, runs), *open_dashboards(stage, browser, ours)]
