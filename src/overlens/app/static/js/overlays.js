// Results over the imagery, and clicks on them.

import { get } from "./api.js";
import { toast } from "./dom.js";
import { listen, onEachMap, stage } from "./map.js";
import { coverUrl, filterQuery, layerUrl, state, update } from "./state.js";
import { className } from "./words.js";

const PARTS = ["fill", "casing", "line", "dots"];
const REACH_PX = 5;

export function showOverlays() {
  onEachMap(["cover", "covers", "coverHidden", "opacity"], showCover);
  onEachMap(["info", "hidden", "score", "blind"], showLayer);
  listen("mousemove", (event) => stage.classList.toggle("pointing", featureAt(event) !== null));
  listen("click", async (event) => {
    if (state.drawing || state.blind || state.tab === "estimate") return;
    const feature = featureAt(event);
    if (state.tab === "review") return feature !== null && update({ feature });
    update(feature === null ? { feature } : { feature, tab: "explore" });
    if (feature === null && state.cover) {
      const { name } = await get(`${coverUrl()}/at?${new URLSearchParams({ ...event.lngLat })}`);
      if (name) toast(className(name));
    }
  });
}

function featureAt({ target: map, point: { x, y } }) {
  if (!map.getLayer("fill")) return null;
  const around = [
    [x - REACH_PX, y - REACH_PX],
    [x + REACH_PX, y + REACH_PX],
  ];
  const [found] = [[x, y], around].flatMap((where) => map.queryRenderedFeatures(where, { layers: ["fill", "dots"] }));
  return found ? found.id | 0 : null;
}

function showCover(map) {
  const cover = state.covers.find(({ id }) => id === state.cover);
  const url = cover && `${coverUrl()}/tiles/{z}/{x}/{y}?${filterQuery(state.coverHidden)}`;
  if (setSource(map, "land", url, { type: "raster", maxzoom: cover?.zoom, bounds: state.place.bounds }, ["land"])) {
    const paint = { "raster-resampling": "nearest", "raster-fade-duration": 0 };
    map.addLayer({ id: "land", type: "raster", source: "land", paint }, "cover");
  }
  if (cover) map.setPaintProperty("land", "raster-opacity", state.opacity);
}

function showLayer(map) {
  const { info, hidden, score, blind } = state;
  const url = info && !blind && `${layerUrl()}/tiles/{z}/{x}/{y}?${filterQuery(hidden, score)}&at=${info.revision}`;
  if (setSource(map, "result", url, { type: "vector", maxzoom: 22 }, PARTS)) {
    const outlines = { source: "result", "source-layer": "outlines" };
    map.addLayer({ id: "fill", type: "fill", ...outlines });
    for (const id of ["casing", "line"])
      map.addLayer({ id, type: "line", ...outlines, layout: { "line-join": "round" } });
    map.addLayer({ id: "dots", type: "circle", source: "result", "source-layer": "dots" });
  }
  for (const [part, paint] of Object.entries(url ? paints(info) : {})) {
    for (const [name, value] of Object.entries(paint)) map.setPaintProperty(part, name, value);
  }
}

function paints({ classes }) {
  const colour = ["match", ["get", "kind"], ...classes.flatMap(({ id, colour }) => [id, colour]), "#fff"];
  const byZoom = (far, near) => ["interpolate", ["linear"], ["zoom"], 15, far, 18.5, near];
  const thicker = (least, by) => ["+", least, ["*", by, ["get", "reviewed"]]];
  const width = (far, near) => byZoom(thicker(0.8 + far, 1.5), thicker(2 + near, 2.5));
  const few = classes.reduce((sum, { total }) => sum + total, 0) < 1000;
  return {
    fill: { "fill-color": colour, "fill-opacity": byZoom(0.6, 0.04), "fill-antialias": false },
    casing: { "line-color": "#000", "line-opacity": 0.45, "line-width": width(0.8, 1.5) },
    line: { "line-color": colour, "line-width": width(0, 0) },
    dots: { "circle-color": colour, "circle-radius": few ? 3.5 : 1.8, "circle-stroke-width": few ? 1 : 0 },
  };
}

/** Point a source at its tiles, or remove it if there are none. Return whether it is new, and needs its layers. */
function setSource(map, id, url, options, layers) {
  const source = map.getSource(id);
  const present = source?.serialize().tiles[0];
  if (source && url && present.split("?")[0] === url.split("?")[0]) {
    if (present !== url) source.setTiles([url]); // the old tiles stay until the new ones come
    return false;
  }
  if (source) {
    for (const layer of layers) map.removeLayer(layer);
    map.removeSource(id);
  }
  if (url) map.addSource(id, { ...options, tiles: [url] });
  return Boolean(url);
}
