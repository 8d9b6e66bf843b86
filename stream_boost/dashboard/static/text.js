"use strict";
// Text and numbers for people. Users' text enters the page only through `element` and `plain`.

const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const note = (...children) => element("span", { className: "note" }, ...children);
const tableRow = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
const sentences = (...parts) => parts.filter(Boolean).join(" ");

/** Replace an element's children if they differ. A button that had the focus keeps it. */
function fill(id, ...children) {
  const target = byId(id);
  const wanted = target.cloneNode();
  wanted.append(...children);
  if (wanted.isEqualNode(target)) return;
  const focused = target.contains(document.activeElement) && document.activeElement.dataset.choices;
  target.replaceChildren(...wanted.childNodes);
  const buttons = [...target.querySelectorAll("[data-choices]")];
  buttons.find((button) => button.dataset.choices === focused)?.focus({ preventScroll: true });
}

/** Cut out the middle: names tend to differ at one end or the other. */
function shorten(text, length) {
  const letters = [...text];
  if (letters.length <= length) return text;
  const tail = Math.floor((length - 1) / 2);
  return [...letters.slice(0, length - 1 - tail), "…", ...letters.slice(-tail)].join("");
}

/** Shorten names. Those that would then look alike show the part in which they differ. */
function shortenApart(names, length) {
  const short = names.map((name) => shorten(name, length));
  return names.map((name, position) => {
    const lookalikes = names.filter((other, at) => other !== name && short[at] === short[position]);
    if (!lookalikes.length) return short[position];
    const letters = [...name];
    const differsAt = (other) => [...other, ""].findIndex((letter, at) => letter !== letters[at]);
    const start = Math.max(0, Math.max(...lookalikes.map(differsAt)) - Math.floor(length / 2));
    return `…${letters.slice(start, start + length - 2).join("")}…`;
  });
}

/** Plotly reads tags and entities in its labels, links among them. */
const plain = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(value));
};
const count = formatter({ maximumFractionDigits: 0 });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 5 });
const rough = formatter({ maximumSignificantDigits: 3 });
const ratio = (part, whole) => (whole ? part / whole : null);

/** Rounds the exact value, and a tie to the even digit, so that it agrees with Python's sentences. */
function fixed(digits) {
  const format = formatter({
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    roundingMode: "halfEven",
  });
  return (value) => format(value?.toFixed(40));
}
const decimal = fixed(3);
const oneDigit = formatter({ maximumSignificantDigits: 1 });
const tenths = fixed(1);

/** Never rounds a few cases to none, or to all. */
function percent(share) {
  if (share == null) return "–";
  if (share > 0 && share < 0.001) return `${oneDigit(share * 100)}%`;
  return share >= 0.9995 && share < 1 ? ">99.9%" : `${tenths(share * 100)}%`;
}

/** Smaller event times are counters or offsets rather than dates. */
const isDate = (seconds) => seconds > 1e8 && seconds < 1e11;

/** "2025-03-12 09:30:00.000", which Plotly reads without shifting it to the reader's zone. */
const utc = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 23).replace("T", " ");

function moment(seconds) {
  if (seconds == null) return "";
  return isDate(seconds) ? `${utc(seconds).slice(0, 19)} UTC` : `t = ${compact(seconds)}`;
}

function place({ row, time }) {
  return [`event ${count(row)}`, moment(time)].filter(Boolean).join(" · ");
}

function ago(seconds) {
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
    ["second", 1],
  ];
  const [unit, length] = units.find(([, length]) => seconds >= length) ?? units.at(-1);
  return new Intl.RelativeTimeFormat("en").format(-Math.floor(Math.max(seconds, 0) / length), unit);
}

/** A button that sets some of the page's choices; app.js hears the click. */
function chooser(choices, properties, ...children) {
  const button = element("button", properties, ...children);
  button.dataset.choices = JSON.stringify(choices);
  return button;
}

/** A tab for each value of the choice called `name`, unless there is only one. */
function tabs(id, name, captions, selected) {
  const options = Object.entries(captions);
  const tab = ([value, caption]) =>
    chooser({ [name]: value }, { ariaPressed: value === selected }, caption);
  fill(id, ...(options.length > 1 ? options.map(tab) : []));
}
