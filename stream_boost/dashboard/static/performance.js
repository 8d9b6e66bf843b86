// Is the model still right? Key figures, scores with alarms marked, calibration and confusion.

const SCORES = {
  accuracy: ["Accuracy", percent],
  balanced_accuracy: ["Balanced", percent],
  log_loss: ["Log loss", decimal],
  auc: ["AUC", decimal],
  average_precision: ["Avg. precision", decimal],
  calibration_error: ["Calibration error", decimal],
};
const BESIDE_ACCURACY = [
  ["estimated_accuracy", "Estimate from confidence", "teal", "dotted"],
  ["frozen_accuracy", "Frozen reference", "violet"],
  ["no_change_accuracy", "No-change baseline", "grey"],
  ["majority_accuracy", "Majority baseline", "grey", "dotted"],
];

function showTiles({ now, totals, row, time, waiting, alarms }) {
  const note = (text) => element("span", { className: "note" }, text);
  const tile = (caption, figure, remark) =>
    element("div", { className: "tile" }, note(caption), element("strong", {}, figure), note(remark));
  const accuracy = (caption, scores) =>
    tile(caption, percent(scores.accuracy),
      `no-change\u00a0${percent(scores.no_change_accuracy)}, majority\u00a0${percent(scores.majority_accuracy)}`);
  const measured = now.labels ? `measured ${percent(now.accuracy)} up to event ${count(now.row)}` : "no recent labels";
  const active = alarms.filter((alarm) => alarm.active).length;
  fill(
    "tiles",
    now.labels && now.row === row
      ? accuracy(`Accuracy, last ${count(now.labels)}`, now)
      : tile("Estimated accuracy", percent(now.estimated_accuracy), `from confidence; ${measured}`),
    accuracy("Accuracy, whole run", totals),
    tile("Events", count(row), waiting > 0 ? `${count(waiting)} without a label` : moment(time) || "all labelled"),
    tile("Active alarms", count(active), `${count(totals.alarms)} raised in the whole run`),
  );
}

function showPerformance(view, span, chosen) {
  const has = (score) => span.scores[score].some((value) => value != null);
  const offered = Object.keys(SCORES).filter((score) => score === "accuracy" || has(score));
  const score = offered.includes(chosen) ? chosen : "accuracy";
  const format = SCORES[score][1];
  tabs("scores", "score", offered.map((name) => [name, SCORES[name][0]]), score);

  const lines = [[score, "Model", "blue"], ...(score === "accuracy" ? BESIDE_ACCURACY : [])]
    .filter(([name]) => has(name));
  const traces = lines.map(([name, caption, tone, style]) =>
    lineTrace(span, span.scores[name], caption, tone, format,
      { width: name === score ? 2.4 : 1, dash: style ? "dot" : "solid" }));
  const alarms = view.alarms.filter((alarm) => alarm.row >= span.start);
  legend("performance", [...lines.map((line) => line.slice(1)), ...(alarms.length ? [["Alarm", "red"]] : [])]);
  draw("performance", [...traces.reverse(), ...(traces.length ? alarmTraces(alarms) : [])], {
    ...alongEvents(span, "performance"),
    height: 250,
    // Where there is room, the events line up with those of the drift map below.
    margin: { l: innerWidth > 900 ? byId("drift-names").clientWidth : 8, r: 8, t: 10, b: 8 },
    yaxis: { tickformat: format === percent ? ".1~%" : "" },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    empty: "No predictions yet",
  });
  const merged = span.snapshots_per_step;
  fill("performance-note", "Each label is judged against the prediction made at the time.",
    merged > 1 ? ` A point is the mean of ${count(merged)} snapshots.` : "");
}

function alarmTraces(alarms) {
  const stems = {
    x: alarms.flatMap(({ row }) => [row, row, null]),
    y: alarms.flatMap(() => [0, 1, null]),
    mode: "lines",
    line: { color: colour("red"), width: 1 },
    opacity: alarms.length > 40 ? 0.1 : 0.4,
    hoverinfo: "skip",
  };
  const heads = {
    x: alarms.map(({ row }) => row),
    y: alarms.map(() => 1),
    mode: "markers",
    marker: { symbol: "triangle-down", size: 10, color: colour("red") },
    cliponaxis: false,
    hovertext: alarms.map(({ message }) => plain(message, 70)),
  };
  return [stems, heads].map((trace) => ({ ...trace, yaxis: "y2" }));
}

function showAlarms({ alarms, totals }) {
  const item = (alarm) => {
    const lasted = alarm.last_active - alarm.row;
    // A shift in the data is over when it settles at its new level, not only when it goes back.
    const ending = alarm.kind === "concept" ? "over" : "settled";
    const state = alarm.active ? "active" : lasted ? `${ending} after about ${count(lasted)} events` : ending;
    const heading = element("span", { className: "heading" },
      element("b", {}, alarm.kind),
      element("span", { className: `badge ${alarm.active ? "alarm" : ""}` }, state));
    const when = element("div", { className: "note" }, place(alarm.row, alarm.time));
    const choices = alarm.kind === "concept" ? { score: "accuracy" } : { cell: cellOfAlarm(alarm) };
    return element("li", {}, chooser(choices, {}, heading, alarm.message, when));
  };
  const activeFirst = alarms.toSorted((a, b) => b.active - a.active);
  const none = element("li", { className: "note" }, "None so far.");
  fill("alarms", ...(alarms.length ? activeFirst.map(item) : [none]));
  fill("alarm-count", alarms.length < totals.alarms ? `the latest ${count(alarms.length)} of ${count(totals.alarms)}` : "");
}

function showCalibration({ calibration, labels }) {
  const points = {
    x: calibration.map(([confidence]) => confidence),
    y: calibration.map(([, accuracy]) => accuracy),
    mode: "lines+markers",
    line: { color: colour("blue"), width: 2 },
    marker: { size: calibration.map(([, , seen]) => 5 + 14 * Math.sqrt(seen / labels)), opacity: 1 },
    cliponaxis: false,
    hovertext: calibration.map(([confidence, accuracy, seen]) =>
      `${count(seen)} predictions, ${percent(confidence)} sure, ${percent(accuracy)} right`),
  };
  const low = Math.floor(Math.min(0.5, ...points.x) * 10) / 10;
  const ideal = { x: [low, 1], y: [low, 1], mode: "lines", line: { color: colour("grey"), dash: "dot", width: 1 }, hoverinfo: "skip" };
  draw("calibration", calibration.length ? [ideal, points] : [], {
    xaxis: { title: "Confidence", tickformat: ".0%" },
    yaxis: { title: "Share right", tickformat: ".0%" },
    empty: "No recent labels",
  });
  fill("calibration-note", labels ? `last ${count(labels)} labels; the dotted line is ideal` : "");
}

function showConfusion({ classes, confusion, labels }) {
  const sum = (row) => row.reduce((a, b) => a + b, 0) || 1;
  const matrix = {
    type: "heatmap",
    z: confusion.map((row) => row.map((cell) => cell / sum(row))),
    text: confusion.map((row) => row.map(count)),
    texttemplate: classes.length <= 10 ? "%{text}" : "",
    textfont: { size: classes.length <= 4 ? 14 : 10, color: colour("ink") },
    hovertext: confusion.map((row, i) => row.map((cell, j) =>
      `${plain(classes[i])} predicted as ${plain(classes[j])}: ${count(cell)}`)),
    colorscale: [[0, colour("faint")], [1, colour("wash")]],
    zmin: 0, zmax: 1, xgap: 2, ygap: 2, showscale: false,
  };
  draw("confusion", classes.length ? [matrix] : [], {
    height: Math.max(230, 60 + 16 * classes.length),
    xaxis: namedAxis(classes, 12, { title: "Predicted" }),
    yaxis: namedAxis(classes, 12, { title: "Actual", autorange: "reversed" }),
    empty: labels ? "Not kept for this many classes" : "No recent labels",
  });
  fill("confusion-note", classes.length ? `last ${count(labels)} labels` : "");
}
