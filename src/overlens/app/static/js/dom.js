// Build elements. Text only ever goes in as text, so nothing in a file can become markup.

const ICONS = {
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  swipe: "M9 7l-5 5 5 5M15 7l5 5-5 5",
  back: "M14 6l-6 6 6 6",
  map: "M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  done: "M5 13l4 4L19 7",
  fire: "M12 3c1 4 6 6 6 12a6 6 0 0 1-12 0c0-2 1-4 2-5 0 1 1 2 2 2 0-3 0-6 2-9z",
  flood: "M6 13V9l6-5 6 5v4M3 16q2.25-2 4.5 0t4.5 0 4.5 0 4.5 0M3 20q2.25-2 4.5 0t4.5 0 4.5 0 4.5 0",
  wind: "M3 9h9a2.5 2.5 0 1 0-2.5-3M3 13h15a3 3 0 1 0-3-3.5M3 17h10a2.5 2.5 0 1 1-2.5 3",
};

/** `h("button.primary", {onclick, disabled}, "Run")`. The attributes can be left out. */
export function h(selector, ...rest) {
  return build(selector, rest, (tag) => document.createElement(tag));
}

export function svg(selector, ...rest) {
  return build(selector, rest, (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
}

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
}

/** Replace an element's children, leaving out those that are false or missing. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child && child !== true));
  return element;
}

/** A labelled drop-down of `[value, text]` options. */
export function select(label, options, value, change) {
  const choices = options.map(([own, text]) => h("option", { value: own, selected: own === value }, text));
  return h("select", { name: label, "aria-label": label, onchange: (event) => change(event.target.value) }, choices);
}

/** A message, with what stands between backticks set as code. */
export function prose(text) {
  return text.split("`").map((part, i) => (i % 2 ? h("code", part) : part));
}

export function field(label, control) {
  return h("div.field", h("span", label), control);
}

export function empty(symbol, title, text, action) {
  return h("section.empty", icon(symbol), h("h2", title), h("p", prose(text)), action);
}

/** Follow a pointer from where it went down until it is let go. */
export function drag(move) {
  const done = new AbortController();
  addEventListener("pointermove", move, { signal: done.signal });
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => done.abort(), { signal: done.signal });
}

let toastTimer;

export function toast(text, bad = false) {
  const element = fill(document.getElementById("toast"), prose(text));
  element.classList.toggle("bad", bad);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), bad ? 9000 : 3000);
}

function build(selector, rest, create) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-") || (value !== false && value != null)) element.setAttribute(name, value);
  }
  return fill(element, rest);
}
