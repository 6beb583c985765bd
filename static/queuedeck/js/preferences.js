// The theme and the time zone. Both are cookies, so that the server renders them with no flash.
"use strict";
{
  const root = document.documentElement;
  const remember = (name, value) => {
    document.cookie = `queuedeck_${name}=${value}; path=${root.dataset.home}; max-age=31536000; samesite=lax`;
  };

  document.addEventListener("click", ({ target }) => {
    const theme = target.dataset.themeChoice;
    if (!theme) return;
    root.dataset.theme = theme;
    remember("theme", theme);
    for (const button of target.parentNode.children) button.setAttribute("aria-pressed", button === target);
    document.dispatchEvent(new Event("queuedeck:theme"));
  });

  // Until the operator chooses a zone, times follow the browser's.
  const followBrowser = () => {
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    if (document.cookie.split("; ").includes(`queuedeck_browser_zone=${zone}`)) return;
    remember("browser_zone", zone);
    if (zone !== root.dataset.zone) document.dispatchEvent(new Event("queuedeck:refresh"));
  };
  // The first use of Intl takes about as long as the page's layout, so it waits for the paint.
  requestAnimationFrame(() => setTimeout(followBrowser));
  document.addEventListener("htmx:after:swap", () => {
    const shown = document.getElementById("pulse")?.dataset.zone;
    if (shown) root.dataset.zone = document.getElementById("zone-name").textContent = shown;
  });
}
