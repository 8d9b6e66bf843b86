// What changed, and when? The map of each feature's shift along the run.
//
// A line of the map is {kind, name, cells}. A place on it is {kind, name, row}; with no row, it
// follows the latest events.

const FEATURES_AT_FIRST = 12;
const OUTPUTS = { prediction: "Predictions", label: "Labels" };
const MAP_MOVES = {
  // key: [lines, steps]
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [0, -10],
  PageDown: [0, 10],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

const captionOf = (line) => OUTPUTS[line.kind] ?? line.name;
const isLineOf = (place) => (line) => line.kind === place.kind && line.name === place.name;
const isExpectedToMove = (cell) => ["restless", "calendar"].includes(cell?.detail.state);

function placeOfAlarm({ kind, feature, row }) {
  return { kind: feature == null ? kind : "feature", name: feature ?? "", row };
}

/** The lines to draw, and the line, step and cell of a place, where the map has them. */
function layOutMap(ruler, place, allFeatures) {
  const { drift } = ruler.span;
  const line = drift.find(isLineOf(place));
  const step =
    place.row == null ? (line?.cells.findLastIndex(Boolean) ?? -1) : ruler.stepOf(place.row);
  const lines = drift.filter(
    (each, position) =>
      allFeatures || position < FEATURES_AT_FIRST || each.kind in OUTPUTS || each === line,
  );
  return { ruler, lines, line, step, cell: line?.cells[step] };
}

function placeOnMap({ ruler }, { kind, name }, step) {
  return { kind, name, row: ruler.span.rows[step + 1] };
}

/** Where a key leads from the selected cell. */
function moveOnMap(map, key) {
  const { ruler, lines, line, step } = map;
  const [down, across] = MAP_MOVES[key];
  const lastStep = ruler.steps.length - 1;
  const nextLine = lines[clamp(lines.indexOf(line) + down, 0, lines.length - 1)];
  return placeOnMap(map, nextLine, clamp((step < 0 ? lastStep : step) + across, 0, lastStep));
}

function showDrift(view, map, allFeatures) {
  const { ruler, lines } = map;
  const names = shortenApart(lines.map(captionOf), innerWidth > 900 ? 24 : 15);
  fill(
    "drift-names",
    ...lines.map((line, position) =>
      chooser(
        { detail: { kind: line.kind, name: line.name } },
        {
          title: captionOf(line),
          className: line.kind in OUTPUTS ? "output" : "",
          ariaPressed: line === map.line,
        },
        names[position],
      ),
    ),
  );
  drawMap(map, view.alarms);

  const nFeatures = ruler.span.drift.filter(({ kind }) => kind === "feature").length;
  fill(
    "drift-note",
    sentences(
      "Click a cell, or use the arrow keys, for its before and after.",
      "Dots are alarms; blanks had nothing to compare.",
      lines.some(({ cells }) => cells.some(isExpectedToMove)) &&
        "Grey cells are of things that move all the time.",
      view.features_omitted && `${count(view.features_omitted)} calmer features are left out.`,
    ),
  );
  Object.assign(byId("all-features"), {
    hidden: nFeatures <= FEATURES_AT_FIRST,
    textContent: allFeatures ? "Show fewer" : `Show ${nFeatures} features`,
  }).dataset.choices = JSON.stringify({ allFeatures: !allFeatures });
}

/** The map has too many cells for a marker each, so Plotly finds the one under the pointer. */
function listenToMap(onChoice) {
  const map = byId("drift");
  if (map.hidden) return;
  for (const name of ["click", "hover", "unhover"]) map.removeAllListeners(`plotly_${name}`);
  map.on("plotly_click", ({ points }) => onChoice(points[0].customdata.place));
  map.on("plotly_hover", ({ points, event }) =>
    showTooltip(points[0].customdata.lines, event.clientX, event.clientY),
  );
  map.on("plotly_unhover", hideTooltip);
}

function drawMap(map, alarms) {
  const { ruler, lines } = map;
  const steps = ruler.steps.filter((step) => ruler.width(step, step + 1) > 0);
  const grid = (read) =>
    lines.map((line) => steps.map((step) => read(line.cells[step], line, step)));
  const customdata = grid((cell, line, step) => ({
    place: placeOnMap(map, line, step),
    lines: [
      `${shorten(captionOf(line), 120)}: shift ${decimal(cell?.shift)}`,
      ...ruler.describe(step),
    ],
  }));
  const layer = (expectedToMove, colorscale) => ({
    type: "heatmap",
    x: [ruler.edge(0), ...steps.map((step) => ruler.edge(step + 1))],
    z: grid((cell) => (cell && isExpectedToMove(cell) === expectedToMove ? cell.shift : null)),
    customdata,
    hoverinfo: "none",
    colorscale,
    zmin: 0,
    zmax: 0.5,
    ygap: 2,
    showscale: false,
  });
  const lineOfAlarm = (alarm) => lines.findIndex(isLineOf(placeOfAlarm(alarm)));
  const marked = alarms.filter((alarm) => lineOfAlarm(alarm) >= 0 && ruler.stepOf(alarm.row) >= 0);
  const dots = {
    x: marked.map((alarm) => ruler.locate(alarm)),
    y: marked.map(lineOfAlarm),
    mode: "markers",
    marker: { size: 7, color: colour("ink"), line: { color: colour("card"), width: 1 } },
    cliponaxis: false,
    hoverinfo: "skip",
  };
  const outline = (position, step) => ({
    type: "rect",
    x0: ruler.edge(step),
    x1: ruler.edge(step + 1),
    y0: position - 0.5,
    y1: position + 0.5,
    line: { color: colour("blue"), width: 2 },
  });
  const isBlank = lines.every(({ cells }) => cells.every((cell) => cell?.shift == null));
  const rowHeight = clamp(Math.floor(260 / lines.length), 22, 48);
  const axisHeight = 38;
  const heat = [
    [0, colour("faint")],
    [0.1, colour("faint")],
    [0.4, colour("warm")],
    [1, colour("red")],
  ];
  const layers = [
    layer(true, [
      [0, colour("faint")],
      [1, colour("grey")],
    ]),
    layer(false, heat),
    dots,
  ];
  byId("drift-names").style.setProperty("--row", `${rowHeight}px`);
  draw("drift", steps.length ? layers : [], {
    height: rowHeight * lines.length + axisHeight,
    margin: { l: 0, r: 8, t: 0, b: axisHeight }, // exact, so the rows line up with their names
    hovermode: "closest",
    xaxis: { ...ruler.axis(), automargin: false },
    yaxis: {
      range: [lines.length - 0.5, -0.5],
      showticklabels: false,
      showgrid: false,
      automargin: false,
    },
    annotations: isBlank
      ? [remarkAt(0.5, "Nothing to compare yet:<br>the first events form the reference.")]
      : [],
    shapes: map.line && map.step >= 0 ? [outline(lines.indexOf(map.line), map.step)] : [],
  });
}
