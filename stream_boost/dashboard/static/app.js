// The reader's choices, and where the data comes from: this file in a report, or else the server.

const POLL_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 10000;
const STALE_SECONDS = 15 * 60;

const report = JSON.parse(byId("report").textContent);
const choices = {
  key: new URLSearchParams(location.hash.slice(1)).get("key") ?? "",
  span: "whole",
  score: "accuracy",
  cell: null,
  allFeatures: false,
  window: null,
};
let state = { keys: [], view: null, notices: [] };

function showHealth() {
  const { view, keys, loading, offline, age, notices } = state;
  let health = view?.health ?? { headline: "No snapshots", text: report ? "The run produced none." : "Waiting for the first one." };
  if (loading) health = { headline: "Loading", text: "Reading earlier snapshots." };
  // Old good news must not pass for the present.
  const lastKnown = view ? ` Last known: ${view.health.headline.toLowerCase()}. ${view.health.text}` : "";
  if (offline) {
    health = { status: "caution", headline: "Offline", text: `The server does not answer.${lastKnown}` };
  } else if (age > STALE_SECONDS && health.status !== "alarm") {
    health = { status: "caution", headline: "Quiet", text: `The last snapshot came ${ago(age)}.${lastKnown}` };
  }
  byId("health").className = health.status ?? "";
  fill("health", element("strong", {}, health.headline), " ", health.text);

  const others = keys.filter(([name, status]) => status === "alarm" && name !== view.key).map(([name]) => name);
  const remarks = [
    others.length && `Other keys in alarm (${count(others.length)}): ${shorten(others.slice(0, 20).join(", "), 160)}`,
    view?.restarted_at != null && `The monitor started again after event ${count(view.restarted_at)}; the newer run is shown.`,
    ...notices,
  ];
  fill("notices", ...remarks.filter(Boolean).map((text) => element("li", {}, text)));
  Object.assign(byId("freshness"), {
    hidden: age == null || offline,
    className: age > STALE_SECONDS ? "caution" : "ok",
    textContent: `Updated ${ago(age ?? 0)}`,
  });
}

function showKeys() {
  const { keys, view } = state;
  const offered = report ? keys.slice(0, report.views.length) : keys;
  const option = ([name, status]) => element("option", { value: name }, status === "alarm" ? `${name} (alarm)` : name);
  byId("key-picker").hidden = keys.length < 2;
  fill("key", ...offered.map(option));
  byId("key").value = view?.key;
}

function showAll() {
  const { view } = state;
  showHealth();
  showKeys();
  document.querySelector("main").hidden = !view;
  if (!view) return;
  const spanName = choices.span in view.spans ? choices.span : "whole";
  const span = view.spans[spanName];
  tabs("spans", "span", view.spans.recent ? [["whole", "Whole run"], ["recent", "Recent"]] : [], spanName);
  showTiles(view);
  showDrift(view, span, choices.cell, choices.allFeatures); // first: it sets the next one's margin
  showPerformance(view, span, choices.score);
  showAlarms(view);
  showCalibration(view.now);
  showConfusion(view.now);
  showBooster(view, span, choices.window);
  byId("drift").removeAllListeners("plotly_click");
  byId("drift").on("plotly_click", ({ points }) => choose({ cell: points[0].customdata }));
}

function choose(changes) {
  Object.assign(choices, changes);
  showAll();
  if (changes.cell) byId("detail").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

async function refresh() {
  const { key } = choices;
  if (report) {
    state = { ...report, view: report.views.find((view) => view.key === key) ?? report.views[0] };
    return showAll();
  }
  const query = new URLSearchParams({ key, revision: key === state.asked ? state.revision : "" });
  let news = { offline: true };
  try {
    const response = await fetch(`state?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
    news = { ...(await response.json()), asked: key, offline: false };
  } catch {
    // The health line says so, and the next poll tries again.
  }
  if (key !== choices.key) return; // the reader picked another key meanwhile
  state = { ...state, ...news };
  // Stay with the key first shown, even when another becomes more urgent.
  if (!key && state.view && !state.loading) choices.key = state.asked = state.view.key;
  if ("view" in news) showAll();
  else showHealth();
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
byId("key").addEventListener("change", ({ target }) => {
  Object.assign(choices, { key: target.value, cell: null });
  location.replace(`#${new URLSearchParams({ key: target.value })}`);
  refresh();
});
addEventListener("resize", showAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showAll);
if (report) refresh();
else poll();
