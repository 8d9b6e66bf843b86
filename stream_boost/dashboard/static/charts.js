// What all the charts share: colours, axes, legends and the one call to Plotly.

const TICK_FORMATS = [ // by the least number of days along the axis
  [300, { month: "short", year: "numeric" }],
  [6, { day: "numeric", month: "short" }],
  [0.5, { weekday: "short", hour: "2-digit", minute: "2-digit" }],
  [0, { timeStyle: "medium" }],
];

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function axis(settings = {}) {
  const { title, ...rest } = settings;
  return {
    fixedrange: true, // so that a finger on a chart scrolls the page
    automargin: true,
    zeroline: false,
    ticks: "",
    gridcolor: colour("line"),
    ticklabelstandoff: 4,
    ...(title && { title: { text: title, standoff: 8, font: { size: 11 } } }),
    ...rest,
  };
}

/** An axis of users' names. They sit at positions, or Plotly would read dates and numbers in them. */
function namedAxis(names, length, settings) {
  const ticktext = names.map((name) => plain(name, length));
  return { tickvals: [...names.keys()], ticktext, showgrid: false, ...settings };
}

/** Round event counts, each with the time of the event if there is one. */
function eventAxis(span, id) {
  const end = Math.max(span.rows.at(-1), span.start + 1);
  const rough = (end - span.start) / Math.max(4, byId(id).clientWidth / 85);
  const power = 10 ** Math.max(0, Math.floor(Math.log10(rough)));
  const gap = power * [1, 2, 3, 5, 10].find((factor) => factor * power >= rough);
  const tickvals = [];
  for (let row = (Math.floor(span.start / gap) + 1) * gap; row <= end; row += gap) tickvals.push(row);
  const ticktext = tickvals.map((row) => [compact(row), tickTime(span, row)].filter(Boolean).join("<br>"));
  return { range: [span.start, end], tickvals, ticktext, tickangle: 0, showgrid: false };
}

function tickTime({ rows, times }, row) {
  const after = rows.findIndex((end) => end >= row);
  const before = Math.max(after - 1, 0);
  if (row < rows[0] || !isDate(times[before]) || !isDate(times[after])) return "";
  const fraction = (row - rows[before]) / (rows[after] - rows[before] || 1);
  const seconds = times[before] + fraction * (times[after] - times[before]);
  const days = (times.at(-1) - times.find(isDate)) / 86400;
  const [, parts] = TICK_FORMATS.find(([least]) => Math.abs(days) >= least);
  return new Date(seconds * 1000).toLocaleString("en-GB", { timeZone: "UTC", ...parts });
}

/** A line along the steps of a span. `name` may be users' text. */
function lineTrace(span, values, name, tone, format, line = {}) {
  const isAlone = (step) => values[step - 1] == null && values[step + 1] == null;
  return {
    x: span.rows,
    y: values,
    mode: "lines+markers",
    marker: { size: values.map((_, step) => (isAlone(step) ? 5 : 0)), opacity: 1, line: { width: 0 } },
    line: { color: colour(tone), width: 1.5, ...line },
    hovertext: values.map((value) => `${plain(name)}: ${format(value)}`),
  };
}

/** `entries` are [name, colour name, border style]. */
function legend(id, entries) {
  const item = ([name, tone, style = "solid"]) => {
    const swatch = element("i", { style: `color: var(--${tone}); border-top-style: ${style}` });
    return element("li", { title: name }, swatch, shorten(name, 30));
  };
  fill(`${id}-legend`, ...entries.map(item));
}

/** Draw the traces, or if there are none, the sentence `empty`. */
function draw(id, traces, { xaxis, yaxis, empty = "", ...layout }) {
  const visible = traces.length > 0;
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") };
  const message = { text: empty, xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false };
  Plotly.react(
    id,
    traces.map((trace) => ({ hoverinfo: "text", ...trace })),
    {
      width: byId(id).clientWidth,
      height: 230,
      margin: { l: 8, r: 8, t: 10, b: 8 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font,
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { ...font, color: colour("ink") } },
      showlegend: false,
      dragmode: false,
      xaxis: axis({ ...xaxis, visible }),
      yaxis: axis({ ...yaxis, visible }),
      annotations: visible ? [] : [message],
      ...layout,
    },
    // Plotly's toolbar has a button that uploads the chart's data.
    { displayModeBar: false, showSendToCloud: false },
  );
}

/** The layout of a chart along the events, with one tooltip for all its lines. */
function alongEvents(span, id) {
  const spike = { spikecolor: colour("grey"), spikethickness: -1, spikedash: "solid" };
  const unifiedhovertitle = { text: "Event %{x:,}" };
  return { hovermode: "x unified", xaxis: { ...eventAxis(span, id), ...spike, unifiedhovertitle } };
}
