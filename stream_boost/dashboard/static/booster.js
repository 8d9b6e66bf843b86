// What only a booster can show: the blend, importances, and the latest fit of each window.

const SERIES_TONES = ["blue", "amber", "teal", "violet", "pink", "grey"];

function showBooster({ windows }, ruler, chosenSize) {
  const { span } = ruler;
  byId("booster").hidden = !span.shares.length && !span.importances.length;
  if (byId("booster").hidden) return;
  showSeries("blend", ruler, span.shares);
  showSeries("importance", ruler, span.importances);

  const fitted = windows.filter(({ fit }) => fit);
  for (const part of document.querySelectorAll(".fit")) part.hidden = !fitted.length;
  if (!fitted.length) return;
  const leader = fitted.reduce((best, next) => (next.share > best.share ? next : best));
  const { size, fit } = fitted.find(({ size }) => String(size) === chosenSize) ?? leader;
  const captions = fitted.map(({ size }) => [size, `${count(size)} rows`]);
  tabs("windows", "window", Object.fromEntries(captions), String(size));
  showMargins(fit);
  showEdges(fit);
  showSuspects(fit);
}

function showSeries(id, ruler, series) {
  const tone = (position) => SERIES_TONES[position % SERIES_TONES.length];
  const traces = series.map(({ values }, position) => ({
    ...ruler.line(values, tone(position), { width: 0 }),
    stackgroup: "shares",
    stackgaps: "interpolate",
    fillcolor: `${colour(tone(position))}cc`,
  }));
  const linesAt = (step) =>
    series.map(({ name, values }) => `${shorten(name, 60)}: ${percent(values[step])}`);
  legend(
    id,
    series.map(({ name }, position) => [name, tone(position)]),
  );
  draw(id, traces, {
    xaxis: ruler.axis(),
    yaxis: { tickformat: ".0%", range: [0, 1] },
    tips: ruler.steps.map((step) => ruler.tip(1, linesAt(step), step)),
    empty: "Nothing is fitted yet.",
  });
}

function showMargins({ margins, rows, at_event }) {
  const centres = margins.map((_, bin) => -1 + (2 * bin + 1) / margins.length);
  const bars = {
    type: "bar",
    x: centres,
    y: margins,
    marker: { color: centres.map((centre) => colour(centre < 0 ? "red" : "blue")) },
  };
  const tips = margins.map((y, bin) => ({
    x: centres[bin],
    y,
    lines: [`${count(y)} rows near ${centres[bin].toFixed(2)}`],
  }));
  draw("margins", [bars], {
    tips,
    height: 200,
    bargap: 0.1,
    xaxis: { range: [-1, 1], showgrid: false },
  });
  fill(
    "margins-note",
    `${count(rows)} rows, up to label ${count(at_event)}. Rows below 0 are misclassified.`,
  );
}

function showEdges({ edges, training_error, bound }) {
  const bars = {
    type: "bar",
    x: edges.map((_, round) => round + 1),
    y: edges,
    marker: { color: colour("teal") },
  };
  const tips = edges.map((edge, round) => ({
    x: round + 1,
    y: edge ?? 0,
    lines: [`Round ${round + 1}: ${decimal(edge)} better than chance`],
  }));
  draw("edges", edges.length ? [bars] : [], {
    tips,
    height: 200,
    xaxis: { showgrid: false },
    empty: "No round beat chance.",
  });
  fill(
    "edges-note",
    `Training error ${percent(training_error)}`,
    bound == null ? "." : `, against a bound of ${percent(bound)}.`,
  );
}

function showSuspects({ suspects, rows }) {
  const row = ({ event, label, weight }) =>
    tableRow("td", [count(event + 1), shorten(label, 60), `${rough(weight * rows)} ×`]);
  fill("suspects", ...suspects.map(row));
  fill(
    "suspects-note",
    suspects.length ? "Labels count from 1, in the order learned." : "None in this fit.",
  );
}
