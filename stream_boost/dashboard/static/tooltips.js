// One tooltip for every chart, by pointer or by keyboard. It is HTML, since Plotly's cannot wrap.

const TOOLTIP_GAP = 12;
const ARROWS = {
  ArrowLeft: -1,
  ArrowUp: -1,
  ArrowRight: 1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/** Show a heading and the lines under it, beside a point of the window and wholly within it. */
function showTooltip([heading, ...lines], x, y) {
  const tooltip = byId("tooltip");
  fill("tooltip", element("b", {}, heading), ...lines.map((line) => element("div", {}, line)));
  const { width, height } = tooltip.getBoundingClientRect();
  const room = document.documentElement.clientWidth - width - TOOLTIP_GAP;
  const left = x + TOOLTIP_GAP <= room ? x + TOOLTIP_GAP : x - TOOLTIP_GAP - width;
  tooltip.style.left = `${clamp(left, TOOLTIP_GAP, room) + scrollX}px`;
  tooltip.style.top = `${clamp(y + TOOLTIP_GAP, 0, innerHeight - height - TOOLTIP_GAP) + scrollY}px`;
}

const hideTooltip = () => fill("tooltip");

/** Unseen points that carry a chart's tooltips. A tip is {x, y, lines}. */
function tipTrace(tips) {
  return {
    x: tips.map(({ x }) => x),
    y: tips.map(({ y }) => y),
    customdata: tips.map(({ lines }) => ({ lines })),
    mode: "markers",
    marker: { symbol: "diamond", size: 9, opacity: 0, color: colour("ink") },
    selected: { marker: { opacity: 1 } }, // where the keyboard is
    unselected: { marker: { opacity: 0 } },
    cliponaxis: false,
    hoverinfo: "none",
  };
}

function followPointer(chart) {
  chart.on("plotly_hover", ({ points, event }) =>
    showTooltip(points[0].customdata.lines, event.clientX, event.clientY),
  );
  chart.on("plotly_unhover", hideTooltip);
}

/** The arrow keys walk along the tips, which are the chart's last trace. */
function walkTips(event) {
  const chart = event.currentTarget;
  const tips = chart.data.at(-1)?.customdata ?? [];
  if (!(event.key in ARROWS) || !tips.length) return;
  event.preventDefault();
  const from = Number(chart.dataset.tip ?? (ARROWS[event.key] > 0 ? -1 : tips.length));
  const position = (chart.dataset.tip = clamp(from + ARROWS[event.key], 0, tips.length - 1));
  const point = [...chart.querySelectorAll(".scatterlayer .point")].slice(-tips.length)[position];
  const { x, y } = point.getBoundingClientRect();
  Plotly.restyle(chart, { selectedpoints: [[position]] }, chart.data.length - 1);
  showTooltip(tips[position].lines, x, y);
}

function leaveTips({ currentTarget: chart }) {
  hideTooltip();
  if (!chart.dataset.tip) return;
  delete chart.dataset.tip;
  Plotly.restyle(chart, { selectedpoints: null });
}
