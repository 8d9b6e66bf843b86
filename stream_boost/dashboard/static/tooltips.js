// One tooltip for every chart, by mouse, touch or keyboard. It is HTML, since Plotly's cannot wrap.
//
// A tip is {x, y, lines}: a point in a chart, and what the tooltip says there.

const TOOLTIP_GAP = 12;
const TIP_MOVES = {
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
  const top = clamp(y + TOOLTIP_GAP, 0, innerHeight - height - TOOLTIP_GAP);
  tooltip.style.left = `${clamp(left, TOOLTIP_GAP, room) + scrollX}px`;
  tooltip.style.top = `${top + scrollY}px`;
}

function hideTooltip() {
  fill("tooltip");
  document.querySelector(".current-tip")?.classList.remove("current-tip");
}

/** A chart's last trace: a marker for each tip, unseen until it is the current one. */
function tipTrace(tips) {
  return {
    x: tips.map(({ x }) => x),
    y: tips.map(({ y }) => y),
    customdata: tips.map(({ lines }) => ({ lines })),
    mode: "markers",
    marker: { symbol: "diamond", size: 8, opacity: 0, color: colour("ink") },
    cliponaxis: false,
  };
}

function tipsOf(chart) {
  const tips = chart.data.at(-1).customdata;
  const markers = chart.querySelectorAll(".xy .scatterlayer .trace:last-child .point");
  return [...markers].map((marker, n) => ({
    ...tips[n],
    marker,
    box: marker.getBoundingClientRect(),
  }));
}

function showTip({ lines, marker, box }, x = box.x, y = box.y) {
  hideTooltip();
  marker.classList.add("current-tip");
  showTooltip(lines, x, y);
}

/** Show the tip nearest to the pointer, along the chart or, if its bars lie flat, down it. */
function pointAtTips({ currentTarget: chart, clientX, clientY }) {
  const isFlat = chart.data[0].orientation === "h";
  const distance = ({ box }) =>
    Math.abs(isFlat ? box.y + box.height / 2 - clientY : box.x + box.width / 2 - clientX);
  const [nearest] = tipsOf(chart).sort((a, b) => distance(a) - distance(b));
  if (nearest) showTip(nearest, clientX, clientY);
}

function walkTips(event) {
  const chart = event.currentTarget;
  const [tips, move] = [tipsOf(chart), TIP_MOVES[event.key]];
  if (!move || !tips.length) return;
  event.preventDefault();
  const from = Number(chart.dataset.tip ?? (move > 0 ? -1 : tips.length));
  chart.dataset.tip = clamp(from + move, 0, tips.length - 1);
  showTip(tips[chart.dataset.tip]);
}

function listenForTips(chart) {
  chart.addEventListener("pointermove", pointAtTips);
  chart.addEventListener("pointerdown", pointAtTips);
  chart.addEventListener("keydown", walkTips);
  chart.addEventListener("blur", hideTooltip);
  // A finger leaves as soon as it lifts, so its tooltip stays until the next touch.
  chart.addEventListener(
    "pointerleave",
    ({ pointerType }) => pointerType === "mouse" && hideTooltip(),
  );
}
