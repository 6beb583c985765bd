"""The standalone site joins its style sheets and scripts, so it gets a browser of its own."""

from playwright.sync_api import expect

from tests.queuedeck.site.programs import QUEUEDECK, Program


def test_the_joined_files_style_the_page_and_run(page, tmp_path):
    with Program(*QUEUEDECK, "serve", "--port", "0", "--data-dir", tmp_path) as program:
        page.goto(program.link())
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        page.wait_for_load_state("load")
        expect(page.locator("link[href*='/css/console.']")).to_have_count(1)
        expect(page.locator("script[src*='/js/console.']")).to_have_count(1)
        expect(page.locator("body")).to_have_css("font-size", "13px")

        page.keyboard.press("?")
        expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
        page.keyboard.press("Escape")
        page.get_by_label("Account and preferences").click()
        page.get_by_role("button", name="Dark").click()
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
