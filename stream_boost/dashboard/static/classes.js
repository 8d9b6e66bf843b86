// Which classes does the model get wrong? Recall and precision, confusions, and calibration.

const MATRIX_AT_FIRST = 4; // classes; with more, the commonest confusions say more

function showClasses(view, { period, confusions }) {
  const scores = period === "totals" ? view.totals : view.recent;
  tabs("periods", "period", { recent: "Lately", totals: "Whole run" }, period);
  fill(
    "period-note",
    `${count(answeredOf(scores))} labels`,
    view.positive?.leads ? ", against the likeliest class and not the alerts" : "",
  );
  // The first version of the snapshots counted classes only by period, and only up to 20.
  const empty = answeredOf(scores)
    ? "These snapshots do not hold it."
    : "No prediction has been judged.";
  showByClass(scores, empty);
  showConfusions(scores, view.classes, confusions, empty);
  showCalibration(scores, empty);
}

function nameCells(names, length) {
  const short = shortenApart(names, length);
  return new Map(
    names.map((name, position) => [name, () => element("span", { title: name }, short[position])]),
  );
}

/** A share as a figure over a bar of that length. */
function meter(share) {
  return element("span", { className: "meter", style: `--share: ${share ?? 0}` }, percent(share));
}

function showByClass({ by_class, classes_omitted }, empty) {
  const names = nameCells(
    by_class.map(({ name }) => name),
    20,
  );
  const row = ({ name, labels, right, predicted }) =>
    tableRow("td", [
      names.get(name)(),
      count(labels),
      meter(ratio(right, labels)),
      meter(ratio(right, predicted)),
    ]);
  const mostMissedFirst = by_class.toSorted((a, b) => b.labels - b.right - (a.labels - a.right));
  fill(
    "by-class",
    ...(by_class.length
      ? [tableRow("th", ["Class", "Labels", "Recall", "Precision"]), ...mostMissedFirst.map(row)]
      : []),
  );
  fill(
    "by-class-note",
    !by_class.length
      ? empty
      : sentences(
          "The most missed come first. Recall is the share of a class that was found;",
          "precision, the share of its predictions that were right.",
          classes_omitted && `${count(classes_omitted)} rarer classes are left out.`,
        ),
  );
}

function showConfusions(scores, classes, chosen, empty) {
  const { confusion, confusions, errors, by_class } = scores;
  const hasMatrix = confusion && by_class.length > 0;
  const form = hasMatrix
    ? (chosen ?? (by_class.length <= MATRIX_AT_FIRST ? "matrix" : "list"))
    : "list";
  const forms = hasMatrix ? { list: "Commonest", matrix: "Matrix" } : {};
  tabs("confusion-forms", "confusions", forms, form);
  byId("confusions").className = form;
  fill(
    "confusions",
    ...(form === "matrix" ? matrixRows(confusion, classes) : confusionRows(confusions, errors)),
  );
  const listed = confusions.reduce((sum, [, , times]) => sum + times, 0);
  const summary =
    form === "matrix"
      ? "Rows are the true classes, and columns the predicted."
      : errors
        ? `These are ${count(listed)} of ${count(errors)} errors.`
        : "No errors.";
  fill("confusions-note", by_class.length ? summary : empty);
}

function confusionRows(confusions, errors) {
  const names = nameCells(
    [...new Set(confusions.flatMap(([truth, predicted]) => [truth, predicted]))],
    16,
  );
  const row = ([truth, predicted, times]) =>
    tableRow("td", [
      names.get(truth)(),
      names.get(predicted)(),
      count(times),
      meter(ratio(times, errors)),
    ]);
  return confusions.length
    ? [tableRow("th", ["True class", "Taken for", "Times", "Of errors"]), ...confusions.map(row)]
    : [];
}

function matrixRows(confusion, classes) {
  const sum = (counts) => counts.reduce((a, b) => a + b, 0);
  const seen = [...confusion.keys()].filter(
    (n) => n < classes.length && (sum(confusion[n]) || confusion.some((row) => row[n])),
  );
  const names = nameCells(classes, 12);
  const heading = (n) => element("th", {}, names.get(classes[n])());
  const cell = (row) => (n) =>
    element("td", { style: `--share: ${ratio(row[n], sum(row)) ?? 0}` }, count(row[n]));
  return [
    element("tr", {}, element("td", {}), ...seen.map(heading)),
    ...seen.map((n) => element("tr", {}, heading(n), ...seen.map(cell(confusion[n])))),
  ];
}

function showCalibration({ calibration, labels }, empty) {
  const bins = calibration ?? [];
  const points = {
    x: bins.map(([confidence]) => confidence),
    y: bins.map(([, accuracy]) => accuracy),
    mode: "lines+markers",
    line: { color: colour("blue"), width: 2 },
    marker: { size: bins.map(([, , seen]) => 5 + 14 * Math.sqrt(seen / labels)), opacity: 1 },
    cliponaxis: false,
  };
  const low = Math.floor(Math.min(0.5, ...points.x) * 10) / 10;
  const ideal = {
    x: [low, 1],
    y: [low, 1],
    mode: "lines",
    line: { color: colour("grey"), dash: "dot", width: 1 },
  };
  draw("calibration", bins.length ? [ideal, points] : [], {
    height: 280,
    xaxis: { title: "Confidence", tickformat: ".0%" },
    yaxis: { title: "Share right", tickformat: ".0%" },
    tips: bins.map(([x, y, seen]) => ({
      x,
      y,
      lines: [`${count(seen)} predictions`, `${percent(x)} sure, ${percent(y)} right`],
    })),
    empty,
  });
}
