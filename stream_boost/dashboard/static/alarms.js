// The list of alarms. Choosing one opens the evidence that it was raised on.

const ALARM_CAPTIONS = {
  concept: "Errors",
  ranking: "Ranking",
  recall: "Catches",
  alerts: "Number of alerts",
  feature: "Feature",
  missing: "Missing values",
  prediction: "Predictions",
  label: "Labels",
  input: "Input",
  learning: "Learning",
};
// A shift in the data is over when it settles at its new level, not only when it goes back.
const KINDS_THAT_SETTLE = ["feature", "missing", "prediction", "label", "alerts"];

const alarmId = ({ id }) => JSON.stringify(id);
const alarmCaption = ({ kind }) =>
  Object.hasOwn(ALARM_CAPTIONS, kind) ? ALARM_CAPTIONS[kind] : kind;

function alarmBadge({ active, kind, row, last_active }) {
  const ending = KINDS_THAT_SETTLE.includes(kind) ? "settled" : "over";
  // Snapshots say when it was last seen active, and it ended within the period after that.
  const lasted = last_active > row ? ` after ${count(last_active - row)}+ events` : "";
  return element(
    "span",
    { className: active ? "badge alarm" : "badge" },
    active ? "active" : ending + lasted,
  );
}

const activeFirst = (alarms) => alarms.toSorted((a, b) => b.active - a.active);

function showAlarms({ alarms, totals }, selected) {
  const item = (alarm) =>
    element(
      "li",
      {},
      chooser(
        { detail: { alarm: alarmId(alarm) } },
        { ariaPressed: alarm === selected },
        element(
          "span",
          { className: "heading" },
          element("b", {}, alarmCaption(alarm)),
          alarmBadge(alarm),
        ),
        alarm.message,
        element("div", { className: "note" }, place(alarm)),
      ),
    );
  const none = totals.alarms
    ? "The snapshots that raised them are not in these files."
    : "None so far.";
  fill(
    "alarms",
    ...(alarms.length
      ? activeFirst(alarms).map(item)
      : [element("li", { className: "note" }, none)]),
  );
  fill(
    "alarm-count",
    alarms.length < totals.alarms
      ? `${count(alarms.length)} of ${count(totals.alarms)} listed`
      : "",
  );
}
