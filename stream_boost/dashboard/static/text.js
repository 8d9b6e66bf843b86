"use strict";
// Text and numbers for people. Users' text enters the page only through `element` and `plain`.

const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Replace an element's children if they differ, so a live update keeps focus and selection. */
function fill(id, ...children) {
  const target = byId(id);
  const wanted = target.cloneNode();
  wanted.append(...children);
  if (!wanted.isEqualNode(target)) target.replaceChildren(...wanted.childNodes);
}

function shorten(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}

/** Plotly reads tags and entities in its labels, links among them. */
function plain(text, length = 60) {
  return shorten(text, length).replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(value));
};
const count = formatter({ maximumFractionDigits: 0 });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 5 });
const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
const decimal = formatter({ minimumFractionDigits: 3 });

/** Smaller event times are counters or offsets rather than dates. */
const isDate = (seconds) => seconds > 1e8 && seconds < 1e11;

function moment(seconds) {
  if (seconds == null) return "";
  if (!isDate(seconds)) return `t = ${compact(seconds)}`;
  return `${new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

function place(row, seconds) {
  return [`event ${count(row)}`, moment(seconds)].filter(Boolean).join(" · ");
}

function ago(seconds) {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
  const [unit, length] = units.find(([, length]) => seconds >= length) ?? units.at(-1);
  return new Intl.RelativeTimeFormat("en").format(-Math.floor(Math.max(seconds, 0) / length), unit);
}

/** A button that sets some of the page's choices; app.js hears the click. */
function chooser(choices, properties, ...children) {
  const button = element("button", properties, ...children);
  button.dataset.choices = JSON.stringify(choices);
  return button;
}

/** `options` are [value, caption] pairs for the choice called `name`. */
function tabs(id, name, options, selected) {
  const tab = ([value, caption]) =>
    chooser({ [name]: value }, { ariaPressed: value === selected }, caption);
  fill(id, ...(options.length > 1 ? options.map(tab) : []));
}
