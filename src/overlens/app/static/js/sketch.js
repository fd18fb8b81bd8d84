// Outlines over both maps: the drawn area, the selected feature, and whatever is being drawn.

import { fill, svg } from "./dom.js";
import { listen, maps, stage } from "./map.js";
import { state, watch } from "./state.js";

export const draft = svg("g");

export const toScreen = (corner) => maps[0].project(corner);
export const toCorner = ({ x, y }) => maps[0].unproject([x, y]).toArray();

export function outline(rings, kind = "shape") {
  const d = rings
    .map(
      (ring) =>
        `M${ring
          .map(toScreen)
          .map(({ x, y }) => `${x},${y}`)
          .join("L")}Z`,
    )
    .join("");
  return svg(`g.${kind}`, svg("path.casing", { d }), svg("path.line", { d }));
}

export function ringsOf({ type, coordinates }) {
  return type === "Polygon" ? coordinates : type === "MultiPolygon" ? coordinates.flat() : [];
}

export function showSketch() {
  const settled = svg("g");
  const draw = () =>
    fill(
      settled,
      state.area?.length > 2 && outline([state.area], "area"),
      state.selected && state.drawing !== "reshape" && outline(ringsOf(state.selected.geometry)),
    );
  listen("move", draw);
  watch(["area", "selected", "drawing"], draw);
  stage.append(svg("svg.sketch", { "aria-hidden": "true" }, settled, draft));
}
