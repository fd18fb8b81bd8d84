// What floats over the map: the choice of side, the divider, zooming, the scale, and a sign of loading.

import { drag, h, icon } from "./dom.js";
import { fitPlace, hasBothSides, isSwiping, listen, maps, stage } from "./map.js";
import { live, state, update, watch } from "./state.js";
import { capital, number } from "./words.js";

export function mapControls() {
  return [hasBothSides() && divider(), hasBothSides() && sides(), zooms(), scale(), busy()].filter(Boolean);
}

function sides() {
  const button = (side) =>
    h("button", { name: side, "aria-pressed": state.side === side, onclick: () => update({ side }) }, capital(side));
  return h(
    "div.floating.sides",
    live(["side"], () => ["before", "swipe", "after"].map(button)),
  );
}

function divider() {
  const put = (share) => update({ swipe: +Math.min(1, Math.max(0, share)).toFixed(3) });
  const follow = ({ clientX }) => put((clientX - stage.getBoundingClientRect().left) / stage.clientWidth);
  const label = (side) => {
    const dates = new Set(state.place.sides[side].scenes.map((scene) => scene.date));
    return h(`span.${side}`, (dates.size === 1 && [...dates][0]) || capital(side));
  };
  const element = h(
    "div.divider",
    {
      role: "slider",
      tabindex: 0,
      "aria-label": "Divider between before and after",
      onpointerdown: (event) => {
        event.preventDefault();
        drag(follow);
      },
      onkeydown: ({ key }) => put(state.swipe + ({ ArrowLeft: -0.05, ArrowRight: 0.05 }[key] ?? 0)),
    },
    [label("before"), icon("swipe"), label("after")],
  );
  watch(["side", "swipe"], () => {
    element.hidden = !isSwiping();
    element.style.left = `${100 * state.swipe}%`;
    element.ariaValueNow = Math.round(100 * state.swipe);
  });
  return element;
}

function zooms() {
  const button = (kind, symbol, title, onclick) => h(kind, { title, "aria-label": title, onclick }, icon(symbol));
  return h(
    "div.floating.zooms",
    button("button.step", "plus", "Zoom in", () => maps[0].zoomIn()),
    button("button.step", "minus", "Zoom out", () => maps[0].zoomOut()),
    button("button", "fit", "Show everything", fitPlace),
  );
}

// MapLibre's own would be under the second map.
function scale() {
  if (!state.place.measurable) return null;
  const element = h("div.scale");
  watch(["view"], () => {
    const [left, right] = [0, 120].map((x) => maps[0].unproject([x, stage.clientHeight / 2]));
    const most = left.distanceTo(right);
    const power = 10 ** Math.floor(Math.log10(most));
    const metres = power * [5, 2, 1].find((step) => step * power <= most);
    element.style.width = `${(120 * metres) / most}px`;
    element.textContent = metres >= 1000 ? `${number(metres / 1000)} km` : `${metres} m`;
  });
  return element;
}

function busy() {
  const element = h("div.floating.busy", h("span.spinner"), "Loading the map");
  listen("busy", () => queueMicrotask(() => (element.hidden = maps.every((map) => map.loaded()))));
  return element;
}
