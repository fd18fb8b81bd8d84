// One feature up close.

import { bars, swatch } from "./chart.js";
import { h, svg } from "./dom.js";
import { colourOf, layerUrl, state } from "./state.js";
import { capital, className, percent } from "./words.js";

export function cutouts({ feature, cutouts: sides, bounds }) {
  const figure = ([side, rings]) =>
    h(
      "figure",
      // The bounds only make the address a new one when the shape changes.
      h("img", { src: `${layerUrl()}/features/${feature}/${side}?at=${bounds}`, alt: `The imagery, ${side}` }),
      svg("svg", { viewBox: "0 0 1 1" }, svg("path", { d: rings.map((ring) => `M${ring.join("L")}Z`).join("") })),
      Object.keys(sides).length > 1 && h("figcaption", capital(side)),
    );
  return Object.keys(sides).length > 0 && h("div.cutouts", Object.entries(sides).map(figure));
}

export function heading({ label, judged, predicted, score }) {
  const model = predicted === label || !predicted ? "" : `; the model said ${className(predicted).toLowerCase()}`;
  const source = judged ? `Reviewed${model}` : score !== null && `score ${percent(score)}`;
  return h("div.row.start", swatch(colourOf(label)), h("h2.cut", className(label)), h("span.faint.cut.grow", source));
}

export function card(close) {
  const { selected } = state;
  const chance = ([name, value]) => ({ name, value, colour: colourOf(name), text: percent(value) });
  const { probabilities, columns } = selected;
  const likeliest =
    probabilities.length > 5 ? probabilities.toSorted((a, b) => b[1] - a[1]).slice(0, 5) : probabilities;
  return h(
    "section.card",
    h("div.row", h("div.cut", heading(selected)), h("button.link", { onclick: close }, "Close")),
    cutouts(selected),
    likeliest.length > 0 && bars(likeliest.map(chance), { most: 1 }),
    columns.length > 0 &&
      h(
        "details",
        h("summary", "All its columns"),
        h(
          "dl.columns",
          columns.map(([name, value]) => [h("dt", name), h("dd", value)]),
        ),
      ),
  );
}
