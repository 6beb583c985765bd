// Refreshes <main> in place, leaving alone whatever the operator is working with.
"use strict";
{
  const main = document.querySelector("main");
  const toggle = document.getElementById("live");
  const offline = document.getElementById("offline");
  let timer;
  let running; // The request under way, if any.
  let forced = false; // The operator changed something, so the rows may move.

  const isLive = () => sessionStorage.getItem("queuedeck-live") !== "off";
  const seconds = () => Number(document.getElementById("pulse")?.dataset.every);
  const selectingText = () => !getSelection().isCollapsed && main.contains(getSelection().anchorNode);

  const schedule = () => {
    clearTimeout(timer);
    showToggle();
    if (seconds()) timer = setTimeout(tick, seconds() * 1000);
  };

  // A search that has gone past its first stretch is not started again: its rows are named.
  const searchSoFar = () => {
    const scan = main.querySelector(".scan[data-cursor]");
    if (!scan) return undefined;
    const shown = [...main.querySelectorAll("#rows > [id^=j-]")].map((row) => row.id.slice(2));
    return { shown: shown.join(" "), cursor: scan.dataset.cursor, goes_on: scan.getAttribute("hx-trigger") ?? "" };
  };

  const refresh = async (force, afresh) => {
    if (running && !force) return;
    const values = afresh ? undefined : searchSoFar();
    const request = htmx.ajax(values ? "POST" : "GET", location.pathname + location.search, {
      source: main, target: main, swap: "innerMorph", values,
    });
    running = request;
    forced = force;
    await request;
    if (running !== request) return;
    running = null;
    forced = false;
    schedule();
  };

  function tick() {
    if (document.hidden) return; // Becoming visible starts it again.
    if (isLive() && !selectingText()) refresh(false);
    else schedule();
  }

  // Rows must not move while they are ticked, or under a pointer that is on its way to a click.
  let pointedAt = 0;
  main.addEventListener("pointermove", () => (pointedAt = Date.now()));
  const isHeld = (node) =>
    node.matches("tbody:has(:checked), .menu[open]") ||
    (Date.now() - pointedAt < 1500 && node.matches("tbody:hover, .causes:hover"));
  htmx.registerExtension("live", {
    htmx_before_request: (node) => !(document.hidden && node.matches("[data-poll]:not(main)")),
    htmx_before_morph_node: (node) => !node.matches("[data-own]") && (forced || !isHeld(node)),
    htmx_before_morph_attr: (node, { attrName }) => attrName !== "open",
  });

  main.addEventListener("htmx:before:response", (event) => {
    if (event.target !== main) return;
    const { headers, status } = event.detail.ctx.response;
    // Through an outage the page keeps what it shows, with its ticks and typed text.
    const source = headers.get("Queuedeck-Outage") ?? (status === 503 && "redis");
    showOutage(headers.has("Queuedeck-Page") ? source : "server");
    if (!offline.hidden) event.preventDefault();
  });
  main.addEventListener("htmx:error", (event) => event.target === main && showOutage("server"));

  function showOutage(source) {
    offline.hidden = !source;
    for (const text of offline.querySelectorAll("[data-source]")) text.hidden = text.dataset.source !== source;
  }

  // A filter form changes the address and the page as one types, without taking the focus.
  const filter = (form) => {
    const values = [...new FormData(form)].filter(([, value]) => value);
    const query = new URLSearchParams(values).toString();
    history.replaceState(null, "", location.pathname + (query && `?${query}`));
    refresh(true);
  };
  let typing;
  main.addEventListener("input", ({ target }) => {
    if (!target.form?.matches("[data-filter]")) return;
    clearTimeout(typing);
    typing = setTimeout(filter, 200, target.form);
  });

  // Some pages, such as a search of many jobs, cost too much to repeat. There it refreshes once.
  function showToggle() {
    toggle.setAttribute("aria-pressed", Boolean(seconds()) && isLive());
    toggle.lastElementChild.textContent = !seconds() ? "Refresh" : isLive() ? "Live" : "Frozen";
  }
  toggle.addEventListener("click", () => {
    if (!seconds()) return refresh(true, true);
    sessionStorage.setItem("queuedeck-live", isLive() ? "off" : "on");
    showToggle();
    tick();
  });

  document.addEventListener("visibilitychange", () => seconds() && tick());
  document.addEventListener("queuedeck:refresh", () => refresh(true));
  addEventListener("pageshow", (event) => event.persisted && refresh(true));
  schedule();
}
