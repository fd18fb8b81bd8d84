// Bars that are a legend too.

import { h } from "./dom.js";
import { className } from "./words.js";

export const swatch = (background) => h("span.swatch", { style: { background } });

/** A bar from `from` to `to`, as shares of the track. */
export function track(background, to, from = 0, mark = null) {
  const style = { background, left: `${100 * from}%`, width: `max(3px, ${100 * (to - from)}%)` };
  return h(
    "span.track",
    to > 0 && h("span", { style }),
    mark !== null && h("span.mark", { style: { left: `${100 * mark}%` } }),
  );
}

/** Rows of `{id, name, colour, value, text}`. Given `hiding`, a click on a row hides its class, or shows it again. */
export function bars(rows, { most = Math.max(...rows.map((row) => row.value)), hiding } = {}) {
  const cells = ({ name, colour, value, text }) => [
    swatch(colour),
    h("span.cut", { title: name }, className(name)),
    track(colour, value / most),
    h("span.number", text),
  ];
  if (!hiding)
    return h(
      "ul.chart",
      rows.map((row) => h("li.bar-row", cells(row))),
    );

  const { hidden, all, change } = hiding;
  const item = (row) => {
    const [shown, others] = [!hidden.includes(row.id), all.filter((id) => id !== row.id)];
    const alone = shown && others.every((id) => hidden.includes(id));
    const toggle = () => change(shown ? [...hidden, row.id] : hidden.filter((id) => id !== row.id));
    return h(
      "li",
      h("button.bar-row", { name: `class ${row.id}`, "aria-pressed": shown, onclick: toggle }, cells(row)),
      rows.length > 2 &&
        h(
          "button.link.only",
          { name: `only ${row.id}`, onclick: () => change(alone ? [] : others) },
          alone ? "all" : "only",
        ),
    );
  };
  return h("ul.chart", rows.map(item));
}

/** The spread of scores, faint below `least`. */
export function histogram(counts, least) {
  const most = Math.max(1, ...counts);
  const bar = (count, i) =>
    h((i + 0.5) / counts.length < least ? "span.under" : "span", {
      style: { height: `${100 * Math.sqrt(count / most)}%` },
    });
  return h("div.histogram", { "aria-hidden": "true" }, counts.map(bar));
}
