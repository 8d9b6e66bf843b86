// What only a booster can show: the blend, importances, and the latest fit of each window.

const SERIES_TONES = ["blue", "amber", "teal", "violet", "pink", "grey"];

function showBooster({ windows }, span, chosenSize) {
  byId("booster").hidden = !span.shares.length && !span.importances.length;
  if (byId("booster").hidden) return;
  showSeries("blend", span, span.shares);
  showSeries("importance", span, span.importances);

  const fitted = windows.filter(({ fit }) => fit);
  for (const part of document.querySelectorAll(".fit")) part.hidden = !fitted.length;
  if (!fitted.length) return;
  const leader = fitted.reduce((best, next) => (next.share > best.share ? next : best));
  const { size, fit } = fitted.find(({ size }) => size === chosenSize) ?? leader;
  tabs("windows", "window", fitted.map(({ size }) => [size, `${count(size)} rows`]), size);
  showMargins(fit);
  showEdges(fit);
  showSuspects(fit);
}

function showSeries(id, span, series) {
  const tone = (position) => SERIES_TONES[position % SERIES_TONES.length];
  const traces = series.map(({ name, values }, position) => ({
    ...lineTrace(span, values, name, tone(position), percent, { width: 0 }),
    stackgroup: "shares",
    stackgaps: "interpolate",
    fillcolor: `${colour(tone(position))}cc`,
  }));
  legend(id, series.map(({ name }, position) => [name, tone(position)]));
  draw(id, traces, {
    ...alongEvents(span, id),
    yaxis: { tickformat: ".0%", range: [0, 1] },
    empty: "Nothing fitted yet",
  });
}

function showMargins({ margins, rows, at_event }) {
  const centres = margins.map((_, bin) => -1 + (2 * bin + 1) / margins.length);
  const bars = {
    type: "bar",
    x: centres,
    y: margins,
    marker: { color: centres.map((centre) => colour(centre < 0 ? "red" : "blue")) },
    hovertext: margins.map((seen, bin) => `${count(seen)} rows near ${centres[bin].toFixed(2)}`),
  };
  draw("margins", [bars], { height: 200, bargap: 0.1, xaxis: { range: [-1, 1], showgrid: false } });
  fill("margins-note", `${count(rows)} rows, up to label ${count(at_event)}. Rows below 0 are misclassified.`);
}

function showEdges({ edges, training_error, bound }) {
  const bars = {
    type: "bar",
    x: edges.map((_, round) => round + 1),
    y: edges,
    marker: { color: colour("teal") },
    hovertext: edges.map((edge, round) => `Round ${round + 1}: ${decimal(edge)} better than chance`),
  };
  draw("edges", edges.length ? [bars] : [], { height: 200, xaxis: { showgrid: false }, empty: "No round beat chance" });
  fill("edges-note", `Training error ${percent(training_error)}`,
    bound == null ? "." : `, against a bound of ${percent(bound)}.`);
}

function showSuspects({ suspects, rows }) {
  const row = ({ event, label, weight }) => element("tr", {},
    ...[count(event + 1), shorten(label, 60), `${compact(Math.round(weight * rows * 10) / 10)} ×`].map((text) => element("td", {}, text)));
  fill("suspects", ...suspects.map(row));
  fill("suspects-note", suspects.length ? "Labels count from 1, in the order learned." : "None in this fit.");
}
