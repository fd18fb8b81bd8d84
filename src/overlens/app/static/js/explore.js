// The Explore tab: choose a result, count it, filter it, and take it away.

import { latest, post } from "./api.js";
import { card } from "./card.js";
import { bars, histogram } from "./chart.js";
import { empty, field, h, prose, select } from "./dom.js";
import { viewCorners } from "./map.js";
import { coverUrl, filterQuery, layerUrl, live, state, update, watch } from "./state.js";
import { coverChange, layerChange } from "./sync.js";
import { areaButton, downloadButton, failure, jobStatus, lastJob, notes, runButton, waiting } from "./widgets.js";
import { area, counted, noun, number, percent, plural } from "./words.js";

const FORMATS = Object.entries({
  gpkg: "GeoPackage",
  geojson: "GeoJSON",
  shp: "Shapefile",
  fgb: "FlatGeobuf",
  parquet: "GeoParquet",
  csv: "CSV",
});

export function explorePanel() {
  const selected = live(["selected", "tab"], () => state.tab === "explore" && state.selected && card(close));
  watch(["feature"], () => state.feature !== null && selected.parentElement?.scrollTo(0, 0));
  return [selected, live(["jobs", "layers", "covers"], beginning), layerSection(), coverSection(), about()];
}

const close = () => update({ feature: null });
const where = () => (state.area ? "in the area" : "in view");
const headline = (total, words) =>
  h("div.row.headline", h("p", h("b.total", total), " ", h("span", words.join(" "))), areaButton());
const choices = (all) => [...all.map(({ id, name }) => [id, name]), ["", "None"]];

function beginning() {
  const job = lastJob("run");
  if (job?.state === "running") return h("section", jobStatus(job));
  if (state.layers.length || state.covers.length) return null;
  return empty("map", "No results here yet", "Find buildings, grade damage, or map land cover.", runButton());
}

/** Keep an element drawn from the server's counts for the view, or for the area if there is one. */
function counting(keys, url, draw) {
  let answer = null;
  const element = live(
    [...keys, "hidden", "coverHidden"],
    () => answer?.of === url()?.split("?")[0] && answer && draw(answer),
  );
  const ask = latest(async () => {
    const asked = url();
    if (!asked || state.tab !== "explore") return;
    answer = { ...(await post(asked, { area: state.area ?? viewCorners() })), of: asked.split("?")[0] };
    element.redraw();
  });
  watch([...keys, "view", "area", "tab"], ask);
  return element;
}

function layerSection() {
  const chooser = () => field("Result", select("Result", choices(state.layers), state.layer ?? "", choose));
  const choose = (id) => update(layerChange(id));
  const url = () => state.info && `${layerUrl()}/counts?${filterQuery([], state.score)}`;
  const section = h(
    "section",
    live(["layers", "layer"], chooser),
    live(["layer", "info", "layerError"], layerStatus),
    counting(["info", "score"], url, layerCounts),
    scoreSlider(),
    live(["info"], downloads),
    live(["info", "selected"], hint),
  );
  watch(["layers"], () => (section.hidden = !state.layers.length));
  return section;
}

function layerStatus() {
  if (state.layerError) return failure(state.layerError);
  if (!state.info) return state.layer && waiting("Reading the result…");
  const { unplaced } = state.info;
  return (
    unplaced > 0 && notes([`Not shown: ${counted(unplaced, noun(state.info))} with no shape, or on other images.`])
  );
}

function layerCounts({ counts, scores }) {
  const { info, hidden } = state;
  const rows = info.classes
    .filter(({ own, total }) => total || (own && info.classes.length < 12))
    .map((each) => ({ ...each, value: counts[each.id] ?? 0, text: number(counts[each.id] ?? 0) }));
  const total = rows.reduce((sum, row) => sum + (row.name === "rejected" ? 0 : row.value), 0);
  const hiding = { hidden, all: info.classes.map(({ id }) => id), change: (hidden) => update({ hidden }) };
  return [
    headline(number(total), [plural(total, noun(info)), where()]),
    bars(rows, { hiding }),
    info.scored && histogram(scores, state.score),
  ];
}

function scoreSlider() {
  const oninput = () => update({ score: input.valueAsNumber });
  const input = h("input", { type: "range", min: 0, max: 1, step: 0.01, "aria-label": "Least score", oninput });
  const caption = h("p.faint");
  const element = h("div", input, caption);
  watch(["info", "score"], () => {
    element.hidden = !state.info?.scored;
    input.value = state.score;
    caption.textContent = state.score
      ? `Only scores of ${percent(state.score)} or more are shown and counted.`
      : "Scores from 0 to 100%. Slide to leave out low ones.";
  });
  return element;
}

function hint() {
  if (!state.info || state.selected) return null;
  return h("p.faint", `Click any ${noun(state.info)} on the map to see it up close, or a class to hide it.`);
}

let format = "gpkg";

function downloads() {
  if (!state.info) return null;
  const button = downloadButton("Download", () => `${layerUrl()}/download/${format}`);
  button.title = "The whole result, with your reviews applied";
  return h(
    "div.row",
    select("Format", FORMATS, format, (chosen) => (format = chosen)),
    button,
  );
}

function coverSection() {
  const chooser = () => field("Land cover", select("Land cover", choices(state.covers), state.cover ?? "", choose));
  const choose = (id) => update(coverChange(id));
  const oninput = (event) => update({ opacity: event.target.valueAsNumber });
  const tools = () => [
    field(
      "Opacity",
      h("input", { type: "range", max: 1, step: 0.05, value: state.opacity, "aria-label": "Opacity", oninput }),
    ),
    downloadButton("Download GeoTIFF", () => `${coverUrl()}/download`),
  ];
  const section = h(
    "section",
    live(["covers", "cover"], chooser),
    counting(["cover"], () => state.cover && `${coverUrl()}/counts`, coverCounts),
    live(["cover"], () => state.cover && tools()),
  );
  watch(["covers"], () => (section.hidden = !state.covers.length));
  return section;
}

function coverCounts({ classes: found }) {
  const { classes } = state.covers.find(({ id }) => id === state.cover);
  const measured = state.place.measurable;
  const values = found.map((each) => (measured ? each.area_m2 : each.count));
  const total = values.reduce((sum, value) => sum + value, 0);
  const rows = classes
    .map((each, i) => ({ ...each, value: values[i], text: measured ? area(values[i]) : percent(values[i] / total) }))
    .filter((row) => row.value);
  const all = classes.map(({ id }) => id);
  return [
    headline(measured ? area(total) : counted(total, "pixel"), [where()]),
    bars(rows, { hiding: { hidden: state.coverHidden, all, change: (coverHidden) => update({ coverHidden }) } }),
  ];
}

function about() {
  const { rendered, on_earth: onEarth, notes: own, sides } = state.place;
  const images = Math.max(0, ...Object.values(sides).map((side) => side.scenes.length));
  const facts = [
    rendered && "This town is rendered. It is not real imagery.",
    !onEarth && images > 1 && "These images have no place on the world map, so they are shown side by side.",
    !onEarth && images === 1 && "This imagery has no place on the world map, so it is shown by itself.",
    !images && "There is no imagery for this result. Give it to `overlens view` too.",
    ...own,
  ].filter(Boolean);
  return (
    facts.length > 0 &&
    h(
      "section",
      facts.map((fact) => h("p.faint", prose(fact))),
    )
  );
}
