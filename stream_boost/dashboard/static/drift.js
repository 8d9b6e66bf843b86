// What changed, and when? The feature-by-time map, and one cell's before and after.

const FEATURES_AT_FIRST = 12;
const OUTPUTS = { prediction: "Predictions", label: "Labels" };
const STATE_TONES = { drifted: "alarm", steady: "ok", warming_up: "caution" };

const captionOf = (line) => OUTPUTS[line.kind] ?? line.name;
const isLineOf = (cell) => (line) => line.kind === cell.kind && line.name === cell.name;

/** A place on the map is {kind, name, row}. With no row, it follows the latest events. */
function cellOfAlarm({ kind, feature, row }) {
  return { kind: feature == null ? kind : "feature", name: feature ?? "", row };
}

function showDrift(view, span, chosen, showAll) {
  const alarmCells = view.alarms.filter(({ row }) => row >= span.start).map(cellOfAlarm)
    .filter((cell) => span.drift.some(isLineOf(cell)));
  const { kind, name } = span.drift[0];
  const cell = chosen ?? alarmCells.find((cell) => cell.kind === "feature") ?? { kind, name };
  const selected = span.drift.find(isLineOf(cell)) ?? { ...cell, cells: [] };
  const step = cell.row == null
    ? selected.cells.findLastIndex(Boolean)
    : span.rows.findIndex((end) => end >= cell.row && cell.row >= span.start);
  const lines = span.drift.filter((line, position) =>
    showAll || position < FEATURES_AT_FIRST || line.kind in OUTPUTS || line === selected);

  fill("drift-names", ...lines.map((line) => chooser(
    { cell: { kind: line.kind, name: line.name } },
    { title: captionOf(line), className: line.kind in OUTPUTS ? "output" : "", ariaPressed: line === selected },
    captionOf(line),
  )));
  drawMap(span, lines, alarmCells, lines.indexOf(selected), step);
  showDetail(selected, selected.cells[step]);

  const nFeatures = span.drift.filter((line) => line.kind === "feature").length;
  const hasRestless = lines.some((line) => line.cells.some(isRestless));
  fill("drift-note", "Click a cell for its before and after. Dots are alarms; blanks had nothing to compare.",
    hasRestless ? " Grey rows move all the time." : "",
    view.features_omitted ? ` ${count(view.features_omitted)} calmer features are left out.` : "");
  Object.assign(byId("all-features"), {
    hidden: nFeatures <= FEATURES_AT_FIRST,
    textContent: showAll ? "Show fewer" : `Show ${nFeatures} features`,
  }).dataset.choices = JSON.stringify({ allFeatures: !showAll });
}

const isRestless = (cell) => cell?.detail.state === "restless";

function drawMap(span, lines, alarmCells, selectedLine, selectedStep) {
  const bounds = [span.start, ...span.rows];
  // Labels that come after the last event make steps with no width.
  const steps = [...span.rows.keys()].filter((step) => bounds[step + 1] > bounds[step]);
  const grid = (read) => lines.map((line) => steps.map((step) => read(line.cells[step], line, step)));
  const layer = (restless, colorscale) => ({
    type: "heatmap",
    x: [span.start, ...steps.map((step) => span.rows[step])],
    z: grid((cell) => (cell && isRestless(cell) === restless ? cell.shift : null)),
    customdata: grid((_, { kind, name }, step) => ({ kind, name, row: span.rows[step] })),
    hovertext: grid((cell, line, step) =>
      `${plain(captionOf(line))}: shift ${decimal(cell?.shift)}<br>${place(span.rows[step], span.times[step])}`),
    colorscale, zmin: 0, zmax: 0.5, ygap: 2, showscale: false,
  });
  const marked = alarmCells.filter((cell) => lines.some(isLineOf(cell)));
  const dots = {
    x: marked.map(({ row }) => row),
    y: marked.map((cell) => lines.findIndex(isLineOf(cell))),
    mode: "markers",
    marker: { size: 7, color: colour("ink"), line: { color: colour("card"), width: 1 } },
    cliponaxis: false,
    hoverinfo: "skip",
  };
  const outline = {
    type: "rect", x0: bounds[selectedStep], x1: bounds[selectedStep + 1],
    y0: selectedLine - 0.5, y1: selectedLine + 0.5, line: { color: colour("blue"), width: 2 },
  };
  const rowHeight = Math.max(20, Math.min(48, Math.floor(260 / lines.length)));
  const axisHeight = 38;
  const heat = [[0, colour("faint")], [0.1, colour("faint")], [0.4, colour("warm")], [1, colour("red")]];
  const layers = [layer(true, [[0, colour("faint")], [1, colour("grey")]]), layer(false, heat), dots];
  byId("drift-names").style.setProperty("--row", `${rowHeight}px`);
  draw("drift", steps.length ? layers : [], {
    height: rowHeight * lines.length + axisHeight,
    margin: { l: 0, r: 8, t: 0, b: axisHeight }, // exact, so the rows line up with their names
    xaxis: { ...eventAxis(span, "drift"), automargin: false },
    yaxis: { range: [lines.length - 0.5, -0.5], showticklabels: false, showgrid: false, automargin: false },
    shapes: selectedLine >= 0 && selectedStep >= 0 ? [outline] : [],
  });
}

function showDetail(line, cell) {
  const detail = cell?.detail ?? {};
  const { names, before, after } = histograms(detail);
  const sides = [["Before", "grey", before], ["After", "blue", after]].filter(([, , shares]) => shares);
  const bars = sides.map(([caption, tone, shares]) => ({
    type: "bar",
    orientation: "h",
    x: shares,
    marker: { color: colour(tone) },
    hovertext: shares.map((share, bin) => `${caption}, ${plain(names[bin] ?? "")}: ${percent(share)}`),
  }));
  legend("distribution", sides.map(([caption, tone]) => [caption, tone]));
  draw("distribution", bars, {
    bargap: 0.25,
    xaxis: { tickformat: ".0%" },
    yaxis: names.length > 16 ? { showticklabels: false } : namedAxis(names, 22, { autorange: "reversed" }),
    empty: detail.kind === "empty" ? "This feature is always empty" : "Nothing to compare at this point",
  });
  fill("detail-name", shorten(captionOf(line), 120));
  fill("detail-state", (detail.kind === "empty" ? "empty" : detail.state ?? "no data").replace("_", " "));
  byId("detail-state").className = `badge ${STATE_TONES[detail.state] ?? ""}`;
  const facts = [
    ["At event", cell && count(cell.row)],
    ["Distance", detail.distance != null && decimal(detail.distance)],
    ["Missing", detail.missing != null && `${percent(detail.reference_missing)} before, ${percent(detail.missing)} after`],
    ["New categories", detail.new_categories && count(detail.new_categories)],
  ];
  fill("detail-facts", ...facts.filter(([, value]) => value)
    .flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]));
}

/** Shares of all the events, so that values which go missing show as a bin of their own. */
function histograms(detail) {
  const { reference, current, reference_missing, missing } = detail;
  const names = reference || current ? binNames(detail) : [];
  if (detail.kind === "empty" || (!missing && !reference_missing)) return { names, before: reference, after: current };
  const withMissing = (shares, absent) =>
    absent == null ? null : [...names.map((_, bin) => (shares?.[bin] ?? 0) * (1 - absent)), absent];
  return {
    names: [...names, "(missing)"],
    before: withMissing(reference, reference_missing),
    after: withMissing(current, missing),
  };
}

function binNames({ kind, edges, categories = [] }) {
  if (kind === "classes") return categories;
  if (!edges) return [...categories, "(other)"];
  if (!edges.length) return ["any value"];
  const texts = distinctTexts(edges);
  return [`≤ ${texts[0]}`, ...texts.slice(1).map((text, i) => `${texts[i]} to ${text}`), `> ${texts.at(-1)}`];
}

/** The numbers with as few digits as keep them apart. */
function distinctTexts(numbers, digits = 3) {
  const texts = numbers.map((number) => String(Number(number?.toPrecision(digits))));
  return digits < 17 && new Set(texts).size < texts.length ? distinctTexts(numbers, digits + 1) : texts;
}
