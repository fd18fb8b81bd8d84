// The Run tab: pick a task, a model, scenes and an area, and follow the work.

import { empty, field, h, select } from "./dom.js";
import { live, placeUrl, state, update } from "./state.js";
import { action, areaButton, jobStatus, lastJob, notes, startJob } from "./widgets.js";
import { capital, duration, number } from "./words.js";

const TASKS = {
  damage: ["Grade damage", "One of four grades for each building"],
  buildings: ["Find buildings", "An outline for each roof"],
  objects: ["Find objects", "The starter finds wind turbines"],
  landcover: ["Map land cover", "The starter is for low drone imagery"],
  classify: ["Classify sites", "A class for each polygon of a layer"],
};

const form = {};
const scenesOf = (side) => state.place.sides[side]?.scenes ?? [];

export function runPanel() {
  const { sides, folder } = state.place;
  if (!Object.keys(sides).length)
    return empty("map", "No imagery", "To run a model, give `overlens view` a scene too.");
  chooseTask(sides.before && sides.after ? "damage" : "buildings");
  const redraw = () => settings.redraw();
  const settings = live(["models", "layers", "area"], () => [tasks(redraw), options(redraw)]);
  const status = () => {
    const job = lastJob("run");
    return [job?.state !== "running" && action("button.primary", start, "Run"), jobStatus(job, outcome)];
  };
  const saved = h("p.faint", "Each run gets a new name in ", h("code", folder));
  return [settings, h("section", live(["jobs"], status), saved)];
}

/** A scenario is graded when it is first opened, so that there is something to see. */
export function runScenario() {
  if (!state.jobs.length && state.layers.every((layer) => layer.truth)) return start();
}

function chooseTask(task) {
  // Buildings are best found before they are damaged.
  const order = task === "buildings" ? ["before", "after"] : ["after", "before"];
  const sides = task === "damage" ? order : [order.find((side) => scenesOf(side).length)];
  const scenes = new Set(sides.flatMap(scenesOf).map(({ id }) => id));
  const model = state.models.find((each) => each.task === task).id;
  Object.assign(form, { task, model, scenes, shapes: "", polygons: false });
}

function start() {
  const { model, scenes, shapes, polygons } = form;
  return startJob(`${placeUrl}/runs`, { model, scenes: [...scenes], area: state.area, shapes, polygons });
}

function tasks(redraw) {
  const choice = ([task, [title, text]]) => {
    const onchange = () => {
      chooseTask(task);
      redraw();
      document.querySelector(".tasks :checked").focus();
    };
    const input = h("input", { type: "radio", name: "task", checked: task === form.task, onchange });
    return h("label", input, h("span", h("b", title), h("span.faint", text)));
  };
  const possible = Object.entries(TASKS).filter(([task]) => state.models.some((model) => model.task === task));
  return h("section", h("div.tasks", { role: "radiogroup", "aria-label": "Task" }, possible.map(choice)));
}

function options(redraw) {
  const choose = (label, key, all) =>
    field(
      label,
      select(label, all, form[key], (value) => (form[key] = value)),
    );
  const named = ({ id, name }) => [id, name];
  const layers = state.layers.map(named);
  const output = [
    ["", "A raster"],
    ["polygons", "Polygons"],
  ];
  const asPolygons = (value) => (form.polygons = Boolean(value));
  return h(
    "section",
    choose("Model", "model", state.models.filter(({ task }) => task === form.task).map(named)),
    form.task === "damage" && choose("Buildings", "shapes", [["", "Find them in the imagery"], ...layers]),
    form.task === "classify" && choose("Sites", "shapes", [["", "Choose a layer"], ...layers]),
    form.task === "landcover" && field("Result", select("As", output, form.polygons ? "polygons" : "", asPolygons)),
    field("Area", h("div.row", state.area ? "The drawn area" : "Everything", areaButton())),
    Object.keys(state.place.sides).map((side) => scenePicker(side, redraw)),
  );
}

function scenePicker(side, redraw) {
  const scenes = scenesOf(side);
  const tick = (some, text, title) => {
    const onchange = ({ target }) => {
      for (const { id } of some) form.scenes[target.checked ? "add" : "delete"](id);
      if (some.length > 1) redraw();
    };
    const checked = some.every(({ id }) => form.scenes.has(id));
    return h("label.row.start", { title }, h("input", { type: "checkbox", checked, onchange }), h("span.cut", text));
  };
  const one = (scene) => {
    const { name, date, gsd } = scene;
    return tick([scene], name, [name, date, gsd && `${gsd.toPrecision(2)} m a pixel`].filter(Boolean).join(", "));
  };
  const label = Object.keys(state.place.sides).length > 1 ? capital(side) : "Scenes";
  const list = h("div.scenes", scenes.map(one));
  if (scenes.length < 4) return field(label, list);
  return field(
    label,
    h("div", tick(scenes, `All ${number(scenes.length)}`), h("details", h("summary", "Choose"), list)),
  );
}

function outcome({ output, seconds, licence, notes: own }) {
  const name = output.split(/[\\/]/).at(-1);
  return [
    h(
      "p.note.good.row",
      `${name} took ${duration(Math.max(1, seconds))}.`,
      h("button.link", { onclick: () => update({ tab: "explore" }) }, "Explore it"),
    ),
    notes(own),
    licence && h("details", h("summary", "The model's licence"), h("p.faint", licence)),
  ];
}
