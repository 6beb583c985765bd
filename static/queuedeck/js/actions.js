// Dialogs, menus and toasts. Any HTML that an action answers with opens in the dialog.
"use strict";
{
  const dialog = document.getElementById("dialog");
  const toasts = document.getElementById("toasts");

  const toast = ({ message, failed, link }) => {
    const node = document.getElementById("toast").content.firstElementChild.cloneNode(true);
    node.classList.add(failed ? "bad" : "good");
    if (failed) node.querySelector("use").setAttribute("href", "#i-alert");
    node.querySelector("span").textContent = message;
    const anchor = node.querySelector("a");
    if (link) anchor.href = link;
    else anchor.remove();
    toasts.append(node);
    setTimeout(() => node.remove(), failed ? 15000 : 6000);
  };

  const announce = (answer) => {
    toast(answer);
    if (answer.watch) htmx.ajax("GET", answer.watch, { target: "#status", swap: "beforeend" });
  };

  document.addEventListener("queuedeck:answer", ({ detail }) => {
    dialog.close();
    const isSpent = location.pathname.startsWith(`${document.documentElement.dataset.home}actions/`);
    if (detail.go || isSpent) {
      sessionStorage.setItem("queuedeck-toast", JSON.stringify(detail));
      location.href = detail.go ?? document.documentElement.dataset.home;
      return;
    }
    announce(detail);
    document.dispatchEvent(new Event("queuedeck:refresh"));
  });
  const carried = sessionStorage.getItem("queuedeck-toast");
  sessionStorage.removeItem("queuedeck-toast");
  if (carried) toast(JSON.parse(carried));

  dialog.addEventListener("htmx:after:settle", (event) => {
    if (event.target !== dialog) return;
    // A dialog that was opened as a page gives way to its own answer.
    document.querySelector("main > .sheet")?.remove();
    if (!dialog.open) dialog.showModal();
    // After htmx, which gives the focus to the field that has autofocus.
    queueMicrotask(() => (dialog.querySelector("[aria-invalid=true]") ?? dialog.querySelector("[autofocus]"))?.focus());
  });
  // A secret that was shown once does not stay in the page.
  dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());

  const trouble = (message) => {
    toast({ message, failed: true });
    // A toast would be hidden behind an open dialog.
    const form = dialog.open && dialog.querySelector(".stack");
    if (form) form.prepend(toasts.lastElementChild);
  };
  document.addEventListener("htmx:before:response", (event) => {
    const { response, sourceElement } = event.detail.ctx;
    if (response.status < 400 || response.headers.has("Queuedeck-Page")) return;
    event.preventDefault();
    if (!sourceElement.matches("[data-poll]")) trouble(`The server answered ${response.status}. Reload the page and try again.`);
  });
  document.addEventListener("htmx:error", ({ detail }) => {
    if (detail.ctx?.sourceElement.matches("[data-poll]")) return;
    trouble("The server did not answer. Check the result before you try again.");
  });

  document.addEventListener("click", ({ target }) => {
    for (const menu of document.querySelectorAll(".menu[open]")) {
      const isChosen = menu.contains(target) && target.closest("a, button:not([data-theme-choice])");
      // A dialog gives the focus back to where it was, and the chosen item is about to be hidden.
      if (isChosen) menu.querySelector("summary").focus();
      if (isChosen || !menu.contains(target)) menu.open = false;
    }
    if (target.closest("[data-close]")) target.closest("dialog") ? target.closest("dialog").close() : history.back();
    target.closest("[data-dismiss]")?.closest(".notice").remove();
    const source = target.closest("[data-copy]")?.dataset.copy;
    if (source) copy(document.getElementById(source), target.closest("button"));
  });

  async function copy(source, button) {
    // Browsers keep the clipboard from pages served over plain HTTP.
    if (!navigator.clipboard) return getSelection().selectAllChildren(source);
    await navigator.clipboard.writeText(source.textContent);
    button.querySelector("use").setAttribute("href", "#i-check");
  }
}
