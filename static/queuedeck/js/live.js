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
    if (seconds()) timer = setTimeout(tick, seconds() * 1000);
  };

  const refresh = async (force) => {
    if (running && !force) return;
    const request = htmx.ajax("GET", location.pathname + location.search, {
      source: main, target: main, swap: "innerMorph",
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

  // Rows must not move while they are ticked, or under a pointer that is about to click.
  const HELD = "[data-still], tbody:has(:checked, .acts:hover, .pick:hover), .menu[open]";
  htmx.registerExtension("live", {
    htmx_before_morph_node: (node) => !node.matches("[data-own]") && (forced || !node.matches(HELD)),
    htmx_before_morph_attr: (node, { attrName }) => attrName !== "open",
  });

  main.addEventListener("htmx:before:response", (event) => {
    if (event.target !== main) return;
    const { headers } = event.detail.ctx.response;
    // An error page of a proxy, or of the host project, is not ours to show.
    const ours = headers.has("Queuedeck-Page") || headers.has("HX-Redirect");
    offline.hidden = ours;
    if (!ours) event.preventDefault();
  });
  main.addEventListener("htmx:error", (event) => {
    if (event.target === main) offline.hidden = false;
  });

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

  const showToggle = () => {
    toggle.setAttribute("aria-pressed", isLive());
    toggle.lastElementChild.textContent = isLive() ? "Live" : "Frozen";
  };
  toggle.addEventListener("click", () => {
    sessionStorage.setItem("queuedeck-live", isLive() ? "off" : "on");
    showToggle();
    tick();
  });

  document.addEventListener("visibilitychange", () => seconds() && tick());
  document.addEventListener("queuedeck:refresh", () => refresh(true));
  addEventListener("pageshow", (event) => event.persisted && refresh(true));
  showToggle();
  schedule();
}
