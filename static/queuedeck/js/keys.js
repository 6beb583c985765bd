// Keyboard shortcuts and the jump-to box. An element declares its own key with data-key.
"use strict";
{
  const jump = document.getElementById("jump");
  const input = jump.querySelector("input");
  let prefix = "";

  const openJump = () => {
    jump.showModal();
    input.select();
    htmx.trigger(input, "search");
  };
  document.getElementById("open-jump").addEventListener("click", openJump);
  jump.addEventListener("click", ({ target }) => target === jump && jump.close());

  const follow = () => jump.querySelector(".chosen")?.click();
  const isCurrent = () => jump.querySelector("ul")?.dataset.for === input.value;
  let entered = false; // Enter came before the answer to what was typed.
  jump.addEventListener("htmx:after:swap", () => entered && isCurrent() && follow());
  input.addEventListener("keydown", (event) => {
    entered = event.key === "Enter";
    if (entered && isCurrent()) follow();
    if (event.key === "Escape") jump.close();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const links = [...jump.querySelectorAll("li a")];
    if (!step || !links.length) return;
    event.preventDefault();
    const at = links.findIndex((link) => link.matches(".chosen"));
    links[at].classList.remove("chosen");
    links.at((at + step) % links.length).classList.add("chosen");
  });

  // On a phone, the current entry of a sideways list may start off the screen.
  for (const entry of document.querySelectorAll("nav > [aria-current]")) {
    const list = entry.parentNode;
    list.scrollLeft = entry.offsetLeft - list.offsetLeft - list.clientWidth / 3;
  }

  const moveRow = (step) => {
    const rows = [...document.querySelectorAll("[data-row]")];
    const at = rows.findIndex((link) => link.closest("tr, li").contains(document.activeElement));
    rows[Math.max(0, at + step)]?.focus();
  };

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (document.querySelector("dialog[open]")) return;
    if (key === "k" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      return openJump();
    }
    if (key === "Escape") {
      const menu = document.querySelector(".menu[open] > summary");
      menu?.focus();
      (menu ?? document.querySelector("[data-unpick]"))?.click();
      return;
    }
    const typing = target.matches("input:not([type=checkbox]), textarea, select");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || event.repeat && !"jk".includes(key)) return;

    const name = prefix + key;
    prefix = name === "g" ? "g " : "";
    if (name === "j" || name === "k") return moveRow(name === "j" ? 1 : -1);
    // A row's keys work only on the row that has the focus.
    const selector = `[data-key="${CSS.escape(name)}"]`;
    const control = target.closest("tr, li")?.querySelector(selector) ?? document.querySelector(`${selector}:not(tr *)`);
    if (!control) return name === "/" && (event.preventDefault(), openJump());
    event.preventDefault();
    if (control.matches("[type=search]")) control.select();
    else control.click();
  });
}
