// What the page shows. Parts of it watch the keys that they depend on, and the address keeps the view.

import { get } from "./api.js";
import { fill, h } from "./dom.js";

const IN_ADDRESS = {
  tab: "explore",
  side: "swipe",
  swipe: 0.5,
  layer: null, // an id; "" for none, and null until one is chosen
  cover: null,
  opacity: 0.6,
  score: 0,
  hidden: [], // the layer's classes
  coverHidden: [],
  area: null, // corners
  feature: null,
  view: null, // zoom, latitude and longitude
};
const TEXTS = ["tab", "side", "layer", "cover"];

const address = new URLSearchParams(location.hash.slice(1));
const watchers = [];
let saving;

export const state = {
  ...IN_ADDRESS,
  place: null,
  layers: [],
  covers: [],
  models: [],
  jobs: [],
  info: null, // about the layer, once it is loaded
  layerError: null,
  selected: null, // all about `feature`
  blind: false, // the model's answers are hidden
  drawing: false,
  offline: null,
};
for (const key of Object.keys(IN_ADDRESS).filter((key) => address.has(key))) {
  const text = address.get(key);
  const numbers = text.split(",").map(Number);
  if (TEXTS.includes(key)) state[key] = text;
  else if (!numbers.every(Number.isFinite)) continue;
  else if (key === "area") state.area = numbers.flatMap((x, i) => (i % 2 ? [[numbers[i - 1], x]] : []));
  else state[key] = ["hidden", "coverHidden", "view"].includes(key) ? numbers : numbers[0];
}

export const listing = get("/api/places");
// The only place opens without being named.
export const placeId = address.get("place") ?? (await listing.then(onlyPlace, () => null));
export const placeUrl = `${location.origin}/api/places/${encodeURIComponent(placeId)}`;
export const layerUrl = () => `${placeUrl}/layers/${encodeURIComponent(state.layer)}`;
export const coverUrl = () => `${placeUrl}/covers/${encodeURIComponent(state.cover)}`;
export const filterQuery = (hidden, score = 0) => `score=${score}${hidden.map((id) => `&hide=${id}`).join("")}`;
export const colourOf = (name) => state.info?.classes.find((each) => each.name === name)?.colour;

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => JSON.stringify(changes[key]) !== JSON.stringify(state[key]));
  for (const key of changed) state[key] = changes[key];
  for (const { keys, react } of watchers) if (keys.some((key) => changed.includes(key))) react();
  if (changed.some((key) => key in IN_ADDRESS)) {
    clearTimeout(saving); // browsers limit how often the address may change
    saving = setTimeout(save, 150);
  }
}

/** Call `react` now, and whenever one of the keys changes. */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

/** An element that is drawn again when the keys change, or on `redraw()`. A named control keeps the focus. */
export function live(keys, draw) {
  const element = h("div.live");
  element.redraw = () => {
    const focused = element.contains(document.activeElement) && document.activeElement.name;
    fill(element, draw());
    if (focused) element.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  };
  watch(keys, element.redraw);
  return element;
}

function onlyPlace({ places }) {
  return places.length === 1 ? places[0].id : null;
}

function save() {
  const own = Object.keys(IN_ADDRESS).filter((key) => JSON.stringify(state[key]) !== JSON.stringify(IN_ADDRESS[key]));
  const pairs = [["place", placeId], ...own.map((key) => [key, state[key]])];
  history.replaceState(null, "", `#${new URLSearchParams(pairs).toString().replaceAll("%2C", ",")}`);
}
