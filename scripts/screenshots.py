"""Makes the images in docs/images from the real demo: `python -m scripts.screenshots`."""

import io
import tempfile

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from tests.queuedeck.site.programs import QUEUEDECK, Program, site_of
from tests.support import ROOT
from tests.support.browser import launch, watch

IMAGES = ROOT / "docs" / "images"
# A name, its theme and its address.
SHOTS = (
    ("overview", "light", ""),
    ("failures", "light", "failures"),
    ("job-types", "light", "job-types"),
    ("workflow", "dark", "queues/orders/jobs/order-600005"),
)


def shoot(page: Page, site: str) -> None:
    for name, theme, address in SHOTS:
        page.emulate_media(color_scheme="dark" if theme == "dark" else "light")
        page.goto(site + address)
        page.wait_for_selector("text=Still grouping", state="detached")
        # A page has few colours, so a palette saves most of the bytes.
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        # k-means moves each entry to the colour that most of its pixels have.
        picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
        picture.save(IMAGES / f"{name}.png", optimize=True)


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    problems: list[str] = []
    with (
        tempfile.TemporaryDirectory() as data,
        Program(*QUEUEDECK, "demo", "--port=0", "--data-dir", data) as demo,
        sync_playwright() as playwright,
    ):
        link = demo.link()
        context = launch(playwright, "--disable-lcd-text").new_context(
            viewport={"width": 1400, "height": 860}, timezone_id="UTC"
        )
        watch(context, problems)
        page = context.new_page()
        page.goto(link)
        # Until the workers and the duties have started, the overview warns of their absence.
        page.wait_for_selector("#q-emails .badge.good")
        page.wait_for_selector("main > .notice:not(#piles)", state="detached")
        page.wait_for_selector("#charts >> text=Growing", timeout=90_000)  # It needs a few samples.
        shoot(page, site_of(link))
    if problems:
        raise SystemExit("\n".join(problems))


if __name__ == "__main__":
    main()
