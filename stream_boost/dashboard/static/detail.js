// Before and after: the evidence of one alarm, or the distributions in one cell of the drift map.

const STATE_LEVELS = { drifted: "alarm", steady: "ok" };
const MAX_BINS = 16;

function showAlarmDetail(alarm) {
  const { evidence, distribution } = alarm;
  const figure = (value, n) =>
    sentences(percent(value), n != null && `of ${count(n)} ${evidence.unit}`);
  showDetail({
    title: alarm.feature ?? alarmCaption(alarm),
    badge: alarmBadge(alarm),
    text: alarm.message,
    histogram: evidence ? evidenceHistogram(evidence) : histogramOf(distribution ?? {}),
    empty: "This alarm was recorded without a before and after.",
    facts: [
      ["Raised at", place(alarm)],
      ["Before", evidence && figure(evidence.before, evidence.n_before)],
      ["After", evidence && figure(evidence.after, evidence.n_after)],
    ],
  });
}

function showCellDetail(place, cell) {
  const detail = cell?.detail ?? {};
  const state = (detail.kind === "empty" ? "empty" : (detail.state ?? "no data")).replace("_", " ");
  const hasGaps = detail.missing > 0 || detail.reference_missing > 0;
  showDetail({
    title: captionOf(place),
    badge: element("span", { className: `badge ${STATE_LEVELS[detail.state] ?? ""}` }, state),
    text: "",
    histogram: {
      ...histogramOf(detail),
      isForming: detail.state === "warming_up" && detail.distance == null,
    },
    empty:
      detail.kind === "empty"
        ? "This feature is always empty."
        : "Nothing to compare at this point.",
    facts: [
      ["At event", cell && count(cell.row)],
      ["Distance", detail.distance != null && decimal(detail.distance)],
      [
        "Missing",
        hasGaps && `${percent(detail.reference_missing)} before, ${percent(detail.missing)} after`,
      ],
      ["New categories", detail.new_categories && count(detail.new_categories)],
    ],
  });
}

function showDetail({ title, badge, text, histogram, empty, facts }) {
  fill("detail-name", shorten(title, 120));
  fill("detail-state", badge);
  fill("detail-text", text);
  drawHistogram(histogram, empty);
  fill(
    "detail-facts",
    ...facts
      .filter(([, value]) => value)
      .flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]),
  );
}

/** `moved` are the bins that an alarm is about. While the reference `isForming`, there is no before. */
function drawHistogram({ names, before, after, moved = [], isForming }, empty) {
  const shareOf = (bin) => Math.max(before?.[bin] ?? 0, after?.[bin] ?? 0);
  const weight = (bin) => shareOf(bin) + moved.includes(bin);
  const bins = [...names.keys()]
    .sort((a, b) => weight(b) - weight(a))
    .slice(0, MAX_BINS)
    .sort((a, b) => a - b);
  const both = [
    ["Before", "grey", before],
    ["After", "blue", after],
  ];
  const sides = (isForming ? [["So far", "blue", after]] : both).filter(
    ([, , shares]) => shares && bins.length,
  );
  const bars = sides.map(([, tone, shares]) => ({
    type: "bar",
    orientation: "h",
    x: bins.map((bin) => shares[bin]),
    marker: {
      color: colour(tone),
      opacity: bins.map((bin) => (!moved.length || moved.includes(bin) ? 1 : 0.4)),
    },
  }));
  // Names sit at positions, or Plotly would read dates and numbers in them.
  const ticktext = shortenApart(
    bins.map((bin) => names[bin]),
    22,
  ).map(plain);
  legend(
    "distribution",
    sides.map(([caption, tone]) => [caption, tone]),
  );
  draw("distribution", bars, {
    height: clamp(40 + 26 * bins.length, 130, 260),
    bargap: 0.25,
    xaxis: { tickformat: ".1~%", rangemode: "tozero" },
    yaxis: {
      tickvals: [...bins.keys()],
      ticktext,
      showgrid: false,
      range: [bins.length - 0.5, -0.5],
    },
    tips: bins.map((bin, y) => ({
      x: shareOf(bin),
      y,
      lines: [
        names[bin],
        ...sides.map(([caption, , shares]) => `${caption}: ${percent(shares[bin])}`),
      ],
    })),
    empty,
  });
}

function evidenceHistogram({ bins, reference, current, moved }) {
  // Of two bins, the second says nothing more, and would dwarf a rare first.
  if (bins.length !== 2 || moved.length !== 1)
    return { names: bins, before: reference, after: current, moved };
  const only = (values) => values && [values[moved[0]]];
  return { names: only(bins), before: only(reference), after: only(current) };
}

/** Shares of all the events, so that values which go missing show as a bin of their own. */
function histogramOf(detail) {
  const { reference, current, reference_missing, missing } = detail;
  const names = reference || current ? binNames(detail) : [];
  if (detail.kind === "empty" || (!missing && !reference_missing))
    return { names, before: reference, after: current };
  const withMissing = (shares, absent) =>
    absent == null ? null : [...names.map((_, bin) => (shares?.[bin] ?? 0) * (1 - absent)), absent];
  return {
    names: [...names, "(missing)"],
    before: withMissing(reference, reference_missing),
    after: withMissing(current, missing),
  };
}

function binNames({ kind = "classes", edges, categories = [] }) {
  if (kind === "classes") return categories;
  if (!edges) return [...categories, "(other)"];
  if (!edges.length) return ["any value"];
  const texts = distinctTexts(edges);
  return [
    `≤ ${texts[0]}`,
    ...texts.slice(1).map((text, i) => `${texts[i]} to ${text}`),
    `> ${texts.at(-1)}`,
  ];
}

/** The numbers with as few digits as keep them apart. */
function distinctTexts(numbers, digits = 3) {
  const texts = numbers.map((number) => String(Number(number?.toPrecision(digits))));
  return digits < 17 && new Set(texts).size < texts.length
    ? distinctTexts(numbers, digits + 1)
    : texts;
}
