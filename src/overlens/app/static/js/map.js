// The map. To swipe, a second one with the before-imagery lies over it and moves with it.

import { Map as MapLibre, prewarm } from "../vendor/maplibre-gl.mjs";
import { h, toast } from "./dom.js";
import { placeUrl, state, update, watch } from "./state.js";

export const stage = h("div.stage");
/** `move`, `click`, `dblclick` and `mousemove` from either map, and `busy` when tiles start or stop loading. */
export const events = new EventTarget();
export const maps = [];

prewarm(); // its workers start while the place is asked for

const setUps = [];
const ready = new Set();

export function listen(type, react, options) {
  events.addEventListener(type, (event) => react(event.detail), options);
}

/** Call `draw(map)` for each map, once it is ready and then whenever the keys change. */
export function onEachMap(keys, draw) {
  setUps.push(draw);
  watch(keys, () => ready.forEach((map) => draw(map)));
}

export const hasBothSides = () => Object.keys(state.place.sides).length === 2;
export const isSwiping = () => hasBothSides() && state.side === "swipe";

export function startMaps() {
  const [zoom, lat, lng] = state.view ?? [];
  const known = Number.isFinite(lng) && Math.abs(lat) < 90;
  const main = addMap(known ? { zoom, center: [lng, lat] } : { bounds: state.place.bounds });
  const note = () => {
    const { lng, lat } = main.getCenter();
    update({ view: [+main.getZoom().toFixed(2), +lat.toFixed(7), +lng.toFixed(7)] });
  };
  let settling;
  listen("move", () => {
    clearTimeout(settling);
    settling = setTimeout(note, 120);
  });
  note();
  watch(["side", "swipe"], () => {
    if (isSwiping() && maps.length === 1) addMap({ zoom: main.getZoom(), center: main.getCenter() });
    const clipPath = `inset(0 ${isSwiping() ? 100 * (1 - state.swipe) : 100}% 0 0)`;
    if (maps[1]) maps[1].getContainer().style.clipPath = clipPath;
  });
  onEachMap(["side"], showImagery);
}

export function viewCorners() {
  return boxOf(...maps[0].getBounds().toArray());
}

/** Return the four corners of the upright box between two opposite ones. */
export function boxOf([west, north], [east, south]) {
  return [
    [west, north],
    [east, north],
    [east, south],
    [west, south],
  ];
}

export function fitPlace() {
  maps[0].fitBounds(state.place.bounds, { padding: 16, duration: 300 });
}

/** Bring a feature to the middle: with enough around it to judge it by, or `close` enough to tell its corners apart. */
export function goTo(bounds, close = false) {
  const sharpest = Math.max(17, ...Object.values(state.place.sides).map((side) => side.zoom));
  const padding = Math.min(stage.clientWidth, stage.clientHeight) * (close ? 0.25 : 0.3);
  maps[0].fitBounds(bounds, { padding, maxZoom: sharpest + (close ? 4 : 0.4), animate: false });
}

function addMap(view) {
  const container = h("div.map");
  if (maps.length) maps[0].getContainer().after(container);
  else stage.prepend(container);
  const map = create({ container, ...view });
  map.touchZoomRotate.disableRotation();
  map.keyboard.disableRotation();
  const tell = (type, detail) => events.dispatchEvent(new CustomEvent(type, { detail }));
  for (const type of ["click", "dblclick", "mousemove"]) map.on(type, (event) => tell(type, event));
  map.on("dataloading", () => tell("busy"));
  map.on("idle", () => tell("busy"));
  map.on("error", ({ error }) => explain(error));
  map.on("move", ({ following }) => {
    if (following) return;
    const here = { center: map.getCenter(), zoom: map.getZoom() };
    for (const other of maps) if (other !== map) other.jumpTo(here, { following: true });
    tell("move");
  });
  map.once("style.load", () => {
    ready.add(map);
    for (const draw of setUps) draw(map);
  });
  maps.push(map);
  return map;
}

function create(options) {
  // Each kind of layer goes under its own mark, which keeps them in order however they come and go.
  const marks = ["imagery", "cover"].map((id) => ({ id, type: "background", layout: { visibility: "none" } }));
  try {
    return new MapLibre({
      style: { version: 8, sources: {}, layers: marks, transition: { duration: 0 } },
      fitBoundsOptions: { padding: 16 },
      maxZoom: 24,
      maxPitch: 0,
      dragRotate: false,
      renderWorldCopies: false,
      attributionControl: false,
      fadeDuration: 0,
      ...options,
    });
  } catch (cause) {
    throw new Error("The map needs WebGL. Turn on graphics acceleration, or try another browser.", { cause });
  }
}

function showImagery(map) {
  const { sides, bounds } = state.place;
  const wanted = map !== maps[0] ? isSwiping() && "before" : state.side === "before" ? "before" : "after";
  for (const [side, { zoom }] of Object.entries(sides)) {
    if (!map.getSource(side)) {
      const tiles = [`${placeUrl}/imagery/${side}/{z}/{x}/{y}`];
      map.addSource(side, {
        type: "raster",
        tiles,
        bounds,
        maxzoom: zoom,
        tileSize: devicePixelRatio > 1.5 ? 256 : 512,
      });
      map.addLayer({ id: side, type: "raster", source: side, paint: { "raster-fade-duration": 0 } }, "imagery");
    }
    map.setLayoutProperty(side, "visibility", side === wanted || !hasBothSides() ? "visible" : "none");
  }
}

async function explain(error) {
  if (!error.status) return console.warn(error); // a lost server is reported in the panel
  const { detail } = await new Response(error.body).json().catch(() => ({}));
  toast(detail ?? "A part of the map could not be drawn. The terminal may say why.", true);
}
