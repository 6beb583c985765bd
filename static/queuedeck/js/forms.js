// Small help for the forms in dialogs, and for text that is cut short.
"use strict";
{
  const LONG_TEXT = 200_000;

  // The browser knows the zones already, so no page carries the list.
  document.addEventListener("focusin", ({ target }) => {
    if (target.list?.id !== "zones" || target.list.children.length) return;
    const names = new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
    target.list.append(...[...names].map((name) => new Option("", name)));
  });

  document.addEventListener("mouseover", ({ target }) => {
    const box = target.closest(".cap, .fill, .cut");
    if (box) box.title = box.scrollWidth > box.clientWidth ? box.textContent.trim() : "";
  });

  // Django caps the plain fields of a request at 2.5 MB, but not its files.
  document.addEventListener("formdata", ({ target, formData }) => {
    for (const { name, value } of target.querySelectorAll("textarea")) {
      if (value.length > LONG_TEXT) formData.set(name, new Blob([value]), name);
    }
  });

  // Nobody confirms a count that is not in yet.
  document.addEventListener("htmx:after:settle", () => {
    const confirm = document.getElementById("confirm");
    if (confirm) confirm.disabled = Boolean(confirm.form.querySelector("[data-wait]"));
  });

  // A warning that sticks above the buttons must not cover the field that is being typed in.
  document.addEventListener("htmx:after:settle", () => {
    const field = document.activeElement;
    if (field?.matches("dialog:has(#watcher .warn) .fold.more input")) field.scrollIntoView({ block: "nearest" });
  });

  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.querySelector("#confirm")?.click();
  });

  document.addEventListener("click", (event) => {
    const button = event.target.closest("button[hx-post]:not([hx-include])");
    if (!button) return;
    // The second half of a double click would land on the row that has moved up.
    if (event.detail > 1) return event.stopPropagation();
    // With Shift, or by a shortcut key, a button that acts at once opens its dialog first.
    if (event.shiftKey || !event.isTrusted) {
      event.stopPropagation();
      htmx.ajax("GET", button.getAttribute("hx-post"), { source: button });
    }
  }, true);

  // A download leaves the page in place, and so its dialog.
  document.addEventListener("submit", (event) => {
    if (!event.defaultPrevented) setTimeout(() => event.target.closest("dialog")?.close());
  });
}
