"""Why a queue is paused can be read in the overview, whatever its name and the window."""

import pytest

from queuedeck.services.actions import perform

NAME = "billing-invoices-europe-west-high-priority-retries-2027-with-a-very-long-name"
REASON = "The payment provider is down until noon, see incident 4711"
# Whether all of it is drawn, inside the table's visible part.
IS_READABLE = """why => {
  const box = why.getBoundingClientRect(), frame = why.closest(".scroll");
  return why.scrollHeight <= why.clientHeight + 1 && box.width > 150
    && box.right <= frame.getBoundingClientRect().right && frame.scrollWidth <= frame.clientWidth
    && getComputedStyle(why.parentElement).overflow === "visible";
}"""


@pytest.mark.parametrize("width", [375, 960, 1400])
def test_a_long_name_does_not_cut_the_reason(console, connection, caller, width):
    connection.queue(NAME).add("x")
    perform(caller, "pause_queue", NAME, reason=REASON)
    console.set_viewport_size({"width": width, "height": 800})
    console.goto("/")
    why = console.locator("#queues .why", has_text=REASON)
    assert why.evaluate(IS_READABLE)
