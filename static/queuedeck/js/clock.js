// Keeps countdowns and running times moving between refreshes, by the server's clock.
"use strict";
{
  const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
  let skew = 0;

  // The two largest units, as the server writes them.
  const span = (seconds) => {
    const first = UNITS.findIndex(([, size]) => seconds >= size);
    if (first < 0) return "0s";
    const [[unit, size], next] = UNITS.slice(first);
    const rest = next && Math.floor((seconds % size) / next[1]);
    return `${Math.floor(seconds / size)}${unit}${rest ? ` ${rest}${next[0]}` : ""}`;
  };

  const tick = () => {
    if (document.hidden) return;
    for (const node of document.querySelectorAll("time[data-tick]")) {
      const ahead = (Date.parse(node.dateTime) - Date.now() - skew) / 1000;
      const past = ahead > -60 ? -ahead : Math.floor(-ahead / 60) * 60;
      const text = node.dataset.tick === "since" ? span(-ahead) : ahead > 0 ? `in ${span(ahead)}` : `${span(past)} ago`;
      if (node.textContent !== text) node.textContent = text;
    }
  };

  const sync = () => {
    const now = document.getElementById("pulse")?.dataset.now;
    if (now) skew = now - Date.now();
  };
  document.addEventListener("htmx:after:swap", ({ target }) => target.matches?.("main") && sync());
  sync();
  setInterval(tick, 1000);
}
