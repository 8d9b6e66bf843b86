// The first chart of a rare class, in three panels on one axis: what was caught, how well the model
// ranks, and how many alerts it raises. A bar pools the steps from its `start` up to its `end`.

const CATCHES = [
  ["caught", "Caught", "blue"],
  ["missed", "Missed", "amber"],
  ["false_alerts", "False alerts", "grey"],
];
const SECONDS_A_DAY = 86400;
const PANELS = { cases: [0.56, 1], ranking: [0.24, 0.48], alerts: [0, 0.16] }; // [bottom, top]

function catchPanels(view, ruler) {
  const { bars } = ruler.span;
  const ranking = linesOf(view, ruler.span, "average_precision");
  const rate = alertRate(ruler.span);
  // False alerts hang below the line, so that the height above it is the number of positives.
  const heightOf = (name) => (bar) => (name === "false_alerts" ? -bar[name] : bar[name]);
  const linesAt = (bar) => [
    ...(bar.caught == null
      ? ["No labels"]
      : CATCHES.map(([name, caption]) => `${caption}: ${count(bar[name])}`)),
    ...ranking.map(
      ({ caption, values }) =>
        `Avg. precision, ${shorten(caption, 60)}: ${decimal(values[bar.end - 1])}`,
    ),
    `${rate.caption}: ${rough(rate.of(bar))}`,
    ...alarmsIn(view, ruler, bar.start, bar.end),
  ];
  return {
    traces: [
      ...CATCHES.map(([name, , tone]) => barTrace(ruler, heightOf(name), tone, "y")),
      ...ranking
        .map(({ values, tone, style }) => ({ ...ruler.line(values, tone, style), yaxis: "y2" }))
        .reverse(),
      barTrace(ruler, rate.of, "teal", "y3"),
    ],
    entries: [...CATCHES.map((entry) => entry.slice(1)), ...ranking.map(legendEntry)],
    tips: bars.map((bar) => ruler.tip(0, linesAt(bar), bar.start, bar.end)),
    height: 420,
    barmode: "relative",
    xaxis: { anchor: "y3" },
    yaxis: { domain: PANELS.cases, ...unsignedTicks(bars) },
    yaxis2: axis({ domain: PANELS.ranking, range: [0, 1.02], dtick: 0.5 }),
    yaxis3: axis({ domain: PANELS.alerts, rangemode: "tozero", nticks: 3 }),
    annotations: [
      panelTitle(PANELS.cases, `Cases of ${plain(positiveName(view))}, and false alerts`),
      panelTitle(PANELS.ranking, "Average precision"),
      panelTitle(PANELS.alerts, rate.caption),
      ...(ranking.length ? [] : [remarkAt(0.36, "Too few labelled cases here")]),
    ],
  };
}

/** Alerts by the day, or by the count of events if these span less than a day. */
function alertRate({ times, rows }) {
  const hasDays = times && times.at(-1) - times[0] >= SECONDS_A_DAY;
  const [edges, unit] = hasDays ? [times, SECONDS_A_DAY] : [rows, 1000];
  return {
    caption: hasDays ? "Alerts a day" : "Alerts in 1,000 events",
    of: ({ alerts, start, end }) =>
      alerts == null ? null : ratio(alerts, (edges[end] - edges[start]) / unit),
  };
}

function barTrace(ruler, heightOf, tone, yaxis) {
  const { bars } = ruler.span;
  const widths = bars.map(({ start, end }) => ruler.width(start, end));
  const median = widths.toSorted((a, b) => a - b)[Math.floor(widths.length / 2)];
  const widest = 2 * median || Infinity; // a bar across an outage would look like a mass of cases
  return {
    type: "bar",
    x: bars.map(({ start, end }) => ruler.middle(start, end)),
    y: bars.map(heightOf),
    width: widths.map((width) => 0.85 * Math.min(width, widest)),
    marker: { color: colour(tone), line: { width: 0 } },
    yaxis,
  };
}

function panelTitle([, top], text) {
  return { ...remarkAt(top, text), x: 0, xanchor: "left", yanchor: "bottom" };
}

/** Ticks for counts that run both up and down from 0. */
function unsignedTicks(bars) {
  const up = Math.max(1, ...bars.map(positivesOf));
  const down = Math.max(0, ...bars.map((bar) => bar.false_alerts));
  const gap = Number(Math.max(1, (up + down) / 4).toPrecision(1));
  const tickvals = [-4, -3, -2, -1, 0, 1, 2, 3, 4].map((multiple) => multiple * gap);
  return {
    range: [-1.05 * down, 1.05 * up],
    tickvals,
    ticktext: tickvals.map((value) => compact(Math.abs(value))),
  };
}
