// Shows under a field how the server reads what is typed in it, on pages and in the admin.
"use strict";
{
  const PAUSE_MS = 150;

  async function refresh(output) {
    if (!output.isConnected) return; // The dialog has been sent meanwhile.
    const text = document.getElementById(output.htmlFor.value).value;
    const zone = output.form.elements[output.dataset.zoneField]?.value ?? output.dataset.zone ?? "";
    const asked = (output.dataset.asked = new URLSearchParams({ kind: output.dataset.kind, text, zone }).toString());
    const response = await fetch(`${output.dataset.url}?${asked}`, { redirect: "error" }).catch(() => null);
    const reading = response?.ok ? await response.text() : "";
    if (output.dataset.asked === asked) output.value = reading;
  }

  document.addEventListener("input", ({ target }) => {
    const affected = [...(target.form?.querySelectorAll("output[data-kind]") ?? [])].filter(
      (output) => output.htmlFor.value === target.id || output.dataset.zoneField === target.name,
    );
    for (const output of affected) {
      clearTimeout(output.timer);
      if (output.dataset.url) output.timer = setTimeout(refresh, PAUSE_MS, output);
      else output.value = "";
    }
  });
}
