// Draws each .plot from its data-plot attribute. An unknown value is a gap in the line.
"use strict";
{
  const HEIGHT = 190;
  const drawn = new Map();
  const partials = new WeakMap();

  // A canvas cannot use the style sheet's tokens, so ask what they come to.
  const colour = (token, tone = "") => {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.className = `swatch ${tone}`;
    probe.style.color = `var(--${token})`;
    const value = getComputedStyle(probe).color;
    probe.remove();
    return value;
  };
  const faint = (solid) => `color-mix(in srgb, ${solid} 9%, transparent)`;

  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const duration = (ms) => {
    const [size, unit] = [[3.6e6, "h"], [6e4, "m"], [1e3, "s"]].find(([least]) => ms >= least) ?? [1, "ms"];
    return `${Number((ms / size).toPrecision(3))}${unit}`;
  };

  // The steps of a duration's axis, which would otherwise have ticks such as 4.17m.
  const DURATION_STEPS = [
    [1, [1, 2, 5, 10, 20, 50, 100, 200, 500]],
    [1e3, [1, 2, 5, 10, 30]],
    [6e4, [1, 2, 5, 10, 30]],
    [3.6e6, [1, 2, 6, 12, 24, 100, 500, 2000, 10000]],
  ].flatMap(([unit, counts]) => counts.map((count) => count * unit));

  const options = (node, { unit, lines, step }, zone) => {
    const format = unit === "ms" ? duration : compact.format;
    const clock = (parts) => new Intl.DateTimeFormat("en-GB", { timeZone: zone, ...parts }).format;
    const time = { hour: "2-digit", minute: "2-digit" };
    const tick = clock(step * lines[0].values.length > 2 * 86400 ? { weekday: "short", day: "numeric" } : time);
    const exact = clock({ weekday: "short", ...time, timeZoneName: "short" });
    const axis = {
      stroke: colour("muted"), font: `11px ${getComputedStyle(node).fontFamily}`,
      grid: { stroke: colour("line"), width: 1 }, ticks: { show: false },
    };
    // Until one points at the chart, the legend shows the newest known point.
    const at = (plot, index) => index ?? plot.data[1].findLastIndex((value) => value !== null);
    const isPartial = (index) => partials.get(node).includes(index);
    // A ring marks a value that covers only part of its period, or that has no line to either side.
    const marked = (plot, line) => {
      const values = plot.data[line];
      const isAlone = (i) => values[i - 1] == null && values[i + 1] == null;
      return [...values.keys()].filter((i) => values[i] !== null && (isAlone(i) || isPartial(i)));
    };
    return {
      width: node.clientWidth, height: HEIGHT, padding: [12, 16, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), zone),
      cursor: { y: false, drag: { x: false }, sync: { key: "page" } },
      scales: { y: { range: (_, low, high) => [0, (high || 1) * 1.08] } },
      axes: [
        { ...axis, size: 26, space: 75, grid: { show: false }, values: (_, ticks) => ticks.map((t) => tick(t * 1000)) },
        { ...axis, size: 54, space: 36, values: (_, ticks) => ticks.map(format), ...(unit === "ms" && { incrs: DURATION_STEPS }) },
      ],
      series: [
        {
          label: " ",
          value: (plot, _, __, index) => exact(plot.data[0].at(at(plot, index)) * 1000) + (isPartial(at(plot, index)) ? " (partial)" : ""),
        },
        ...lines.map(({ label, tone }) => ({
          label, width: 1.5, stroke: colour("mark", tone), fill: faint(colour("mark", tone)),
          points: { size: 5, fill: colour("card"), show: false, filter: marked },
          value: (plot, _, line, index) => {
            const value = plot.data[line].at(at(plot, index));
            return value === null ? "unknown" : format(value);
          },
        })),
      ],
    };
  };

  const draw = () => {
    const zone = document.getElementById("pulse").dataset.zone;
    const look = `${zone} ${colour("line")}`;
    for (const [node, chart] of drawn) {
      if (node.isConnected && chart.look === look) continue;
      chart.plot.destroy();
      drawn.delete(node);
    }
    for (const node of document.querySelectorAll("[data-plot]")) {
      const source = JSON.parse(node.dataset.plot);
      partials.set(node, source.partial);
      const times = source.lines[0].values.map((_, index) => source.start + index * source.step);
      const data = [times, ...source.lines.map((line) => line.values)];
      const plot = drawn.get(node)?.plot;
      if (plot) {
        plot.setData(data);
        plot.setSize({ width: node.clientWidth, height: HEIGHT });
      } else {
        drawn.set(node, { look, plot: new uPlot(options(node, source, zone), data, node) });
      }
    }
  };

  document.addEventListener("htmx:after:swap", draw);
  document.addEventListener("queuedeck:theme", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  addEventListener("resize", draw);
  draw();
}
