// Ticking rows: all at once, a range with Shift, and what the selection bar offers.
"use strict";
{
  const boxes = () => [...document.querySelectorAll("tbody [name=ids]")];
  let last;

  const show = () => {
    const ticked = boxes().filter((box) => box.checked);
    const all = document.getElementById("pick-all");
    if (!all) return;
    all.checked = ticked.length > 0 && ticked.length === boxes().length;
    all.indeterminate = ticked.length > 0 && !all.checked;
    const count = document.getElementById("picked-count");
    if (count) count.textContent = ticked.length;
    for (const button of document.querySelectorAll(".picked [data-states]")) {
      const valid = button.dataset.states.split(" ");
      button.hidden = !ticked.some((box) => valid.includes(box.dataset.state));
    }
  };
  const tickAll = (checked) => {
    for (const box of boxes()) box.checked = checked;
    show();
  };

  document.addEventListener("click", ({ target, shiftKey }) => {
    if (target.id === "pick-all") tickAll(target.checked);
    if (target.closest("[data-unpick]")) tickAll(false);
    if (target.name !== "ids") return;
    const all = boxes();
    if (shiftKey && all.includes(last)) {
      const [from, to] = [all.indexOf(last), all.indexOf(target)].sort((a, b) => a - b);
      for (const box of all.slice(from, to + 1)) box.checked = target.checked;
    }
    last = target;
    show();
  });
  document.addEventListener("queuedeck:answer", ({ detail }) => detail.unpick && tickAll(false));
  document.addEventListener("htmx:after:swap", show);
}
