"""The interactive docs in a real browser, which fails a test on any CSP violation."""

from playwright.sync_api import expect


def test_a_route_is_tried_from_the_docs_with_nothing_but_this_server(
    signed_in, operator, queue, live_server
):
    queue.add("work")
    page = signed_in(operator)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    policy = page.goto("/api/v1/docs").headers["content-security-policy"]
    assert policy.startswith("default-src 'self';")
    assert "unsafe" not in policy

    pause = page.locator("#operations-Queues-pause_queue")
    pause.get_by_text("/queues/{queue}/pause").click()
    pause.get_by_role("button", name="Try it out").click()
    pause.get_by_placeholder("queue").fill("jobs")
    pause.get_by_role("button", name="Execute").click()
    expect(pause.locator(".live-responses-table")).to_contain_text('"paused": true')
    assert queue.is_paused()
    assert [url for url in fetched if not url.startswith(live_server.url)] == []
