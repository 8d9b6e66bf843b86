// What all the charts share: colours, axes, legends and the one call to Plotly.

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

/** A time axis shows little if most steps took no time, or if one took nearly all of it. */
function suitsTimeAxis({ times }) {
  const durations = times.slice(1).map((end, step) => end - times[step]);
  const fewAreInstant = durations.filter((seconds) => seconds > 0).length > durations.length / 2;
  return fewAreInstant && Math.max(...durations) < 0.9 * (times.at(-1) - times[0]);
}

/** A span's steps laid out along the time of the events, or along their count. */
class Ruler {
  constructor(span, byTime) {
    this.span = span;
    this.byTime = byTime;
    this.edges = byTime ? span.times : span.rows;
    this.showsDates = byTime && this.edges.every(isDate);
    this.steps = [...this.edges.slice(1).keys()];
  }

  x(value) {
    return this.showsDates ? utc(value) : value;
  }

  edge(number) {
    return this.x(this.edges[number]);
  }

  /** The middle and the width of the steps from `start` up to `end`. */
  middle(start, end = start + 1) {
    return this.x((this.edges[start] + this.edges[end]) / 2);
  }

  width(start, end) {
    return (this.edges[end] - this.edges[start]) * (this.showsDates ? 1000 : 1);
  }

  /** The step that holds an event, or -1. */
  stepOf(row) {
    const { rows } = this.span;
    return row < rows[0] ? -1 : (this.steps.find((step) => rows[step + 1] >= row) ?? -1);
  }

  locate({ row, time }) {
    if (!this.byTime) return row;
    const step = this.stepOf(row);
    return this.x(clamp(time ?? Infinity, this.edges[step], this.edges[step + 1]));
  }

  describe(start, end = start + 1) {
    const { rows, times } = this.span;
    const events = `Events ${count(rows[start] + 1)} to ${count(rows[end])}`;
    return times ? [events, `up to ${moment(times[end])}`] : [events];
  }

  axis() {
    const range = [this.edge(0), this.edge(this.steps.length)];
    const ticks = this.showsDates ? { type: "date" } : { type: "linear", exponentformat: "SI" };
    return { range, ...ticks, tickangle: 0, showgrid: false };
  }

  /** A line through the middles of the steps. It spans the first and last, so one alone shows. */
  line(values, tone, style = {}) {
    const points = values.flatMap((value, step) => [
      ...(value != null && values[step - 1] == null ? [[this.edge(step), value]] : []),
      [this.middle(step), value],
      ...(value != null && values[step + 1] == null ? [[this.edge(step + 1), value]] : []),
    ]);
    return {
      x: points.map(([x]) => x),
      y: points.map(([, y]) => y),
      mode: "lines",
      line: { color: colour(tone), width: 1.5, ...style },
    };
  }

  /** The tooltip of the steps from `start` up to `end`. */
  tip(y, lines, start, end = start + 1) {
    return { x: this.middle(start, end), y, lines: [...this.describe(start, end), ...lines] };
  }
}

/** A sentence across an empty part of a chart, at the height `y` from 0 to 1. */
const remarkAt = (y, text) => ({
  text,
  x: 0.5,
  y,
  xref: "paper",
  yref: "paper",
  yanchor: "middle",
  showarrow: false,
});

/** `entries` are [name, colour name, border style]. */
function legend(id, entries) {
  const names = shortenApart(
    entries.map(([name]) => name),
    44,
  );
  const item = ([name, tone, style = "solid"], position) => {
    const swatch = element("i", { style: `color: var(--${tone}); border-top-style: ${style}` });
    return element("li", { title: name }, swatch, names[position]);
  };
  fill(`${id}-legend`, ...entries.map(item));
}

/** Draw the traces and their tooltips, or if there are no traces, the sentence `empty`. */
function draw(id, traces, { xaxis, yaxis, tips, empty = "", ...layout }) {
  const chart = byId(id);
  chart.hidden = !traces.length;
  fill(`${id}-empty`, chart.hidden ? empty : "");
  if (chart.hidden) return;
  Plotly.react(
    chart,
    tips ? [...traces, tipTrace(tips)] : traces,
    {
      width: chart.clientWidth,
      height: 230,
      margin: { l: 8, r: 8, t: 10, b: 8 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: {
        family: getComputedStyle(document.body).fontFamily,
        size: 11,
        color: colour("muted"),
      },
      showlegend: false,
      dragmode: false,
      xaxis: axis(xaxis),
      yaxis: axis(yaxis),
      ...layout,
    },
    // Plotly's toolbar has a button that uploads the chart's data.
    { displayModeBar: false, showSendToCloud: false, staticPlot: Boolean(tips) },
  );
}
