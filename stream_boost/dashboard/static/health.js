// The line at the top. The monitor words it; only the states of the page itself are worded here.

const MAX_KEYS_NAMED = 12;

const reason = (level, headline, text) => ({ level, headline, text });

function reasonsOf({ health, loading, offline }, isReport) {
  if (offline) {
    // Old good news must not pass for the present.
    const lastKnown = health && `Last known: ${health.headline.toLowerCase()}. ${health.text}`;
    return [reason("caution", "Offline", sentences("The server does not answer.", lastKnown))];
  }
  if (loading) return [reason("unknown", "Loading", "Reading earlier snapshots.")];
  if (!health)
    return [
      reason(
        "unknown",
        "No snapshots",
        isReport ? "The run produced none." : "Waiting for the first one.",
      ),
    ];
  return health.level === "ok" ? [health] : health.reasons;
}

function showHealth(state, isReport) {
  const reasons = reasonsOf(state, isReport);
  const line = ({ level, headline, text }) =>
    element(
      "p",
      { className: level },
      element("strong", {}, headline),
      " ",
      element("span", {}, text),
    );
  byId("health").className = reasons[0].level;
  fill("health", ...reasons.map(line));
  byId("freshness").hidden = state.age == null || state.offline;
  fill("freshness", `Updated ${ago(state.age ?? 0)}`);
}

function showNotices({ view, keys, notices }, nKeysOffered) {
  const fromRun =
    view?.notices.filter(({ kind }) => kind === "resumed" || kind === "rolled_back").slice(-2) ??
    [];
  const restart = view?.restarted_at;
  // After a crash, `run` replays from its checkpoint and then says where it resumed.
  const isRestartNamed = restart == null || fromRun.some(({ row }) => row >= restart);
  const remarks = [
    ...fromRun.map(({ message, at }) => sentences(message, at != null && `(${moment(at)})`)),
    !isRestartNamed &&
      `The monitor started again after event ${count(restart)}; the newer run is shown.`,
    ...notices,
  ];
  fill("notices", ...remarks.filter(Boolean).map((text) => element("li", {}, text)));
  showOtherKeys(keys, view?.key, nKeysOffered);
}

/** One healthy key says nothing of the others. `keys` are [name, level, headline], worst first. */
function showOtherKeys(keys, shown, nKeysOffered) {
  const isUnwell = ([name, level]) => level !== "ok" && name !== shown;
  const unwell = keys.filter(isUnwell);
  const named = keys.slice(0, nKeysOffered).filter(isUnwell).slice(0, MAX_KEYS_NAMED);
  const names = shortenApart(
    named.map(([name]) => name),
    28,
  );
  const button = ([key, level, headline], position) =>
    chooser(
      { key },
      { className: `badge ${level}`, title: key },
      `${names[position]}: ${headline.toLowerCase()}`,
    );
  byId("other-keys").hidden = !unwell.length;
  fill(
    "other-keys",
    note(`Other keys that are not healthy (${count(unwell.length)}):`),
    ...named.map(button),
  );
}

function showKeyPicker(keys, shown) {
  const option = ([name, level, headline]) =>
    element(
      "option",
      { value: name },
      level === "ok" ? name : `${name} (${headline.toLowerCase()})`,
    );
  byId("key-picker").hidden = keys.length < 2;
  fill("key", ...keys.map(option));
  byId("key").value = shown;
}
