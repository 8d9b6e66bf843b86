// The reader's choices, and where the data comes from: this file in a report, or else the server.

const POLL_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 10000;
const SPANS = { whole: "Whole run", recent: "Recent" };
const AXES = { time: "By time", events: "By event" };

const report = JSON.parse(byId("report").textContent);
const choices = {
  key: new URLSearchParams(location.hash.slice(1)).get("key") ?? "",
  span: "whole",
  axis: null, // "time" or "events"; null, here and below, leaves the choice to the page
  score: null,
  detail: null, // {alarm: its id}, or a place on the drift map
  allFeatures: false,
  period: "recent",
  confusions: null,
  window: null,
};
let state = { keys: [], view: null, notices: [] };
let shownMap = null;

function showTop() {
  const offered = report ? state.keys.slice(0, report.views.length) : state.keys;
  showHealth(state, Boolean(report));
  showNotices(state, offered.length);
  showKeyPicker(offered, state.view?.key);
}

/** Offer the spans and axes that this run has, and return the chosen ones; null before any event. */
function chooseRuler({ spans }) {
  const name = choices.span in spans ? choices.span : "whole";
  const span = spans[name];
  const hasTimes = span?.times && span.times.at(-1) > span.times[0];
  const axisName = hasTimes
    ? (choices.axis ?? (suitsTimeAxis(span) ? "time" : "events"))
    : "events";
  tabs("spans", "span", spans.recent ? SPANS : {}, name);
  tabs("axes", "axis", hasTimes ? AXES : {}, axisName);
  return span ? new Ruler(span, axisName === "time") : null;
}

/** The alarms, the drift map and the before and after, which share one selection. */
function showChanges(view, ruler) {
  const { detail, allFeatures } = choices;
  const alarm =
    detail && !detail.alarm
      ? null
      : (view.alarms.find((each) => alarmId(each) === detail?.alarm) ??
        activeFirst(view.alarms)[0]);
  const place = alarm ? placeOfAlarm(alarm) : detail?.kind ? detail : ruler.span.drift[0];
  shownMap = layOutMap(ruler, place, allFeatures);
  showAlarms(view, alarm);
  showDrift(view, shownMap, allFeatures);
  if (alarm) showAlarmDetail(alarm);
  else showCellDetail(place, shownMap.cell);
  listenToMap((chosen) => choose({ detail: chosen }));
}

function showAll() {
  const { view } = state;
  showTop();
  document.querySelector("main").hidden = !view;
  const ruler = chooseRuler(view ?? { spans: {} });
  if (!view) return;
  showTiles(view);
  showIncumbent(view);
  byId("charts").hidden = byId("booster").hidden = !ruler;
  if (!ruler) return;
  showChanges(view, ruler); // first: the map sets the next chart's margin
  showPerformance(view, ruler, choices.score);
  showClasses(view, choices);
  showBooster(view, ruler, choices.window);
}

function choose(changes) {
  Object.assign(choices, changes);
  if ("key" in changes) {
    choices.detail = null;
    location.replace(`#${new URLSearchParams({ key: choices.key })}`);
    refresh();
  } else if (changes.detail) {
    showChanges(state.view, shownMap.ruler);
    byId("detail").scrollIntoView({ block: "nearest", behavior: "smooth" });
  } else {
    showAll();
  }
}

function walkMap(event) {
  if (!(event.key in MAP_MOVES)) return;
  event.preventDefault();
  choices.detail = moveOnMap(shownMap, event.key);
  showChanges(state.view, shownMap.ruler);
}

async function refresh() {
  const { key } = choices;
  if (report) {
    const view = report.views.find((each) => each.key === key) ?? report.views[0];
    state = { ...report, view, health: view?.health };
    return showAll();
  }
  const query = new URLSearchParams({ key, revision: key === state.asked ? state.revision : "" });
  let news = { offline: true };
  try {
    const response = await fetch(`state?${query}`, {
      signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
    });
    news = { ...(await response.json()), asked: key, offline: false };
  } catch {
    // The health line says so, and the next poll tries again.
  }
  if (key !== choices.key) return; // the reader picked another key meanwhile
  state = { ...state, ...news };
  // Stay with the key first shown, even when another becomes more urgent.
  if (!key && state.view && !state.loading) choices.key = state.asked = state.view.key;
  if ("view" in news) showAll();
  else showTop();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MILLISECONDS);
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-choices]");
  if (button) choose(JSON.parse(button.dataset.choices));
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && hideTooltip());
document.addEventListener("pointerdown", hideTooltip, { capture: true });
document.querySelectorAll(".chart:not(#drift)").forEach(listenForTips);
byId("drift").addEventListener("keydown", walkMap);
byId("key").addEventListener("change", ({ target }) => choose({ key: target.value }));
addEventListener("resize", showAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showAll);
if (report) refresh();
else poll();
