// Is the model still right? Its catches or scores along the run, with the alarms marked.

const SCORES = {
  // name: [caption, format]
  recall: ["Share caught", percent],
  precision: ["Precision", percent],
  average_precision: ["Avg. precision", decimal],
  auc: ["AUC", decimal],
  accuracy: ["Accuracy", percent],
  balanced_accuracy: ["Balanced", percent],
  log_loss: ["Log loss", decimal],
  calibration_error: ["Calibration error", decimal],
};
const BESIDE = {
  // a score's other lines: [name, caption, colour name, border style]
  accuracy: [
    ["estimated_accuracy", "Estimate from confidence", "teal", "dotted"],
    ["frozen_accuracy", "Frozen reference", "violet"],
    ["no_change_accuracy", "No-change baseline", "grey"],
    ["majority_accuracy", "Majority baseline", "grey", "dotted"],
  ],
  average_precision: [["positive_share", "Chance", "grey", "dotted"]],
};

const hasScore = ({ scores }, name) => scores[name]?.some((value) => value != null);

function showPerformance(view, ruler, chosen) {
  const { span } = ruler;
  const leads = view.positive?.leads;
  const names = Object.keys(SCORES).filter((name) => name !== "accuracy" && hasScore(span, name));
  const offered = leads ? ["catches", ...names, "accuracy"] : ["accuracy", ...names];
  const score = offered.includes(chosen) ? chosen : offered[0];
  const captions = offered.map((name) => [name, SCORES[name]?.[0] ?? "Catches"]);
  tabs("scores", "score", Object.fromEntries(captions), score);

  const { traces, entries, ...layout } =
    score === "catches" ? catchPanels(view, ruler) : scorePanel(view, ruler, score);
  const alarms = view.alarms.filter(({ row }) => ruler.stepOf(row) >= 0);
  legend(
    "performance",
    traces.length ? [...entries, ...(alarms.length ? [["Alarm", "red"]] : [])] : [],
  );
  draw("performance", traces, {
    // Where there is room, the events line up with those of the drift map below.
    margin: {
      l: innerWidth > 900 ? Math.max(byId("drift-names").clientWidth, 48) : 8,
      r: 8,
      t: 22,
      b: 8,
    },
    ...layout,
    xaxis: {
      ...ruler.axis(),
      title: !ruler.showsDates && (ruler.byTime ? "Time" : "Events"),
      ...layout.xaxis,
    },
    shapes: [
      ...waitingShade(ruler),
      ...alarms.map((alarm) => alarmMark(ruler.locate(alarm), alarms.length > 40 ? 0.15 : 0.7)),
    ],
    empty: "No predictions yet.",
  });
  fill(
    "performance-note",
    sentences(
      view.has_version_1
        ? "Snapshots of version 1 place a label where it came, and do not count alerts."
        : "Each label is drawn at the event that it judges.",
      view.totals.unanswered > 1 &&
        `${count(view.totals.unanswered)} events had no prediction, and are left out.`,
      waitingShade(ruler).length && "The shaded events have no labels yet.",
      leads &&
        !view.has_version_1 &&
        !["accuracy", "log_loss"].includes(score) &&
        `Scores are pooled over the latest cases of ${positiveName(view)} at each point.`,
    ),
  );
}

/** The lines of one score that have any value: the model's, the incumbent's, and the baselines. */
function linesOf(view, span, score) {
  const incumbent = (view.totals.compare ?? view.recent.compare)?.column ?? "Incumbent";
  const rivals = [
    [score, "Model", "blue"],
    [`incumbent_${score}`, incumbent, "pink"],
  ];
  const line =
    (width) =>
    ([name, caption, tone, border]) => ({
      name,
      values: span.scores[name],
      caption,
      tone,
      border,
      style: { width, dash: border ? "dot" : "solid" },
    });
  return [...rivals.map(line(2.2)), ...(BESIDE[score] ?? []).map(line(1))].filter(({ name }) =>
    hasScore(span, name),
  );
}

const legendEntry = ({ caption, tone, border }) => [caption, tone, border];

function scorePanel(view, ruler, score) {
  const format = SCORES[score][1];
  const lines = linesOf(view, ruler.span, score);
  const tip = (step) =>
    ruler.tip(
      lines.map(({ values }) => values[step]).find((value) => value != null) ?? null,
      [
        ...lines.map(({ caption, values }) => `${shorten(caption, 60)}: ${format(values[step])}`),
        ...alarmsIn(view, ruler, step, step + 1),
      ],
      step,
    );
  return {
    traces: lines.map(({ values, tone, style }) => ruler.line(values, tone, style)).reverse(),
    entries: lines.map(legendEntry),
    tips: ruler.steps.map(tip).filter(({ y }) => y != null),
    height: 270,
    yaxis: {
      tickformat: format === percent ? ".1~%" : "",
      autorangeoptions: { clipmin: -0.02, clipmax: score === "log_loss" ? null : 1.02 },
    },
  };
}

function alarmsIn({ alarms }, { span }, start, end) {
  const within = alarms.filter(({ row }) => row > span.rows[start] && row <= span.rows[end]);
  return within.slice(0, 2).map(({ message }) => `Alarm: ${shorten(message, 160)}`);
}

function waitingShade(ruler) {
  const firstWaiting = ruler.span.labels.findLastIndex(Boolean) + 1;
  if (firstWaiting === ruler.steps.length) return [];
  const extent = {
    x0: ruler.edge(firstWaiting),
    x1: ruler.edge(ruler.steps.length),
    yref: "paper",
    y0: 0,
    y1: 1,
  };
  return [
    { type: "rect", ...extent, fillcolor: colour("faint"), line: { width: 0 }, layer: "below" },
  ];
}

function alarmMark(x, opacity) {
  return {
    type: "line",
    x0: x,
    x1: x,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: colour("red"), width: 1 },
    opacity,
  };
}
