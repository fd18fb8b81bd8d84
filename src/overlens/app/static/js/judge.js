// Judge one feature after another, by key or by click. The review queue and the estimate's sample both use it.

import { post } from "./api.js";
import { cutouts, heading } from "./card.js";
import { swatch } from "./chart.js";
import { draw, reshape } from "./draw.js";
import { h, select, toast } from "./dom.js";
import { goTo } from "./map.js";
import { ringsOf } from "./sketch.js";
import { layerUrl, live, state, update } from "./state.js";
import { refreshLayer, refreshSelected } from "./sync.js";
import { className, noun, percent } from "./words.js";

const unique = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
// A copy of a tab gets the same storage, but must not undo the first one's edits.
const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
const TAB = (reloaded && sessionStorage.getItem("tab")) || unique();
sessionStorage.setItem("tab", TAB);

export const isClassifier = () => ["damage", "classify"].includes(state.info.task);

/**
 * `isActive()` says whether the keys are this judge's, and `upNext()` resolves to the next feature, or undefined.
 * Verdicts on a `sample` cannot be skipped. `ending()` is shown when nothing is left.
 */
export function createJudge({ isActive, upNext, skip, ending, sample = false }) {
  const tab = sample ? `${TAB} sample` : TAB;
  let busy = false;
  let finished = false;

  // Keys are ignored until the next feature is on screen, so nothing is judged unseen.
  async function exclusively(work) {
    if (busy) return;
    element.ariaBusy = busy = true;
    await work().finally(() => (element.ariaBusy = busy = false));
  }

  async function send(action, details) {
    const change = { action, tab, id: unique(), layout: state.info.layout, ...details };
    const saved = await post(`${layerUrl()}/edits`, change).catch((error) =>
      Promise.reject(new Error(`Not saved. ${error.message}`)),
    );
    await refreshLayer();
    return saved.feature;
  }

  async function show(feature, travel = true) {
    finished = feature === undefined;
    update({ feature: feature ?? null });
    await refreshSelected();
    if (state.selected && travel) goTo(state.selected.bounds);
    if (!state.selected) element.redraw();
  }

  async function next() {
    const { layer } = state;
    const feature = await upNext();
    if (isActive() && layer === state.layer) await show(feature);
  }

  const verdict = (action, label) => async () => {
    await send(action, { feature: state.selected.feature, label, sample });
    await next();
  };

  async function undo() {
    const feature = await send("undo");
    if (feature === null) return toast("There is nothing to undo in this tab.");
    await show(feature);
    if (!state.selected) await next();
    toast("Undone");
  }

  async function add() {
    const { task, classes } = state.info;
    const label =
      task === "objects" ? (state.selected?.predicted ?? classes.find(({ own }) => own)?.name ?? "object") : null;
    const corners = await draw({ box: task === "objects" });
    if (corners) await show(await send("add", { corners, label }), false);
  }

  async function redraw() {
    const { feature, geometry, bounds } = state.selected;
    goTo(bounds, true);
    const [ring] = ringsOf(geometry);
    const corners = await reshape(ring, { box: state.info.task === "objects" && ring.length === 5 });
    if (corners) await show(await send("reshape", { feature, corners }), false);
  }

  function commands() {
    const { info, selected, blind } = state;
    const tools = [
      !sample && selected && { key: "E", text: "Reshape", run: redraw },
      !sample && { key: "D", text: "Draw", title: "Draw one that was missed", run: add },
      skip && selected && { key: "S", text: "Skip", run: () => next(skip(selected.feature)) },
      { key: "Z", text: "Undo", run: undo },
    ].filter(Boolean);
    if (!selected) return { grades: [], verdicts: [], tools };
    const classes = info.classes.filter(({ own }) => own);
    const grade = ({ name, colour }, i) => {
      const text = className(name).replace(/^(Minor|Major) damage$/, "$1");
      return { key: `${i + 1}`, text, title: className(name), name, colour, run: verdict("regrade", name) };
    };
    const acceptable = !blind && !["rejected", "ungraded"].includes(selected.label);
    const grades = classes.length > 1 || !acceptable ? classes.map(grade) : [];
    const verdicts = [
      acceptable && { key: "A", text: "Accept", kind: ".primary", run: verdict("accept", selected.label) },
      { key: "X", text: `Not ${info.task === "objects" ? "an" : "a"} ${noun(info)}`, run: verdict("reject") },
      { key: "0", text: "Cannot tell", run: verdict("regrade", "not-observed") },
    ].filter(Boolean);
    return { grades, verdicts, tools };
  }

  function button({ key, text, title = text, name, colour, kind = "", run }) {
    const chance = !state.blind && state.selected?.probabilities.find(([own]) => own === name);
    const chosen = !state.blind && name && name === state.selected.label ? ".chosen" : "";
    const attributes = { name: `key ${key}`, title, "aria-keyshortcuts": key, onclick: () => exclusively(run) };
    const parts = [colour && swatch(colour), h("span.cut", text), chance && h("span.number", percent(chance[1]))];
    return h(`button${kind}${chosen}`, attributes, h("kbd", { "aria-hidden": "true" }, key), parts);
  }

  function view() {
    if (!isActive()) return null;
    const { selected, blind } = state;
    const { grades, verdicts, tools } = commands();
    const pick = (name) => exclusively(verdict("regrade", name));
    const others = [["", "Another class…"], ...grades.slice(9).map(({ name, text }) => [name, text])];
    return h(
      "section.judge",
      selected ? [!blind && heading(selected), cutouts(selected)] : finished && ending(),
      grades.length > 0 && h("div.keys.grades", grades.slice(0, 9).map(button)),
      grades.length > 9 && select("Class", others, "", pick),
      verdicts.length > 0 && h("div.keys", verdicts.map(button)),
      h("div.tools", tools.map(button)),
    );
  }

  addEventListener("keydown", (event) => {
    const undoing = event.key.toUpperCase() === "Z";
    const taken = event.altKey || ((event.ctrlKey || event.metaKey) && !undoing) || event.target.matches("select");
    if (!isActive() || state.drawing || event.repeat || taken) return;
    // By position too, because on a French keyboard the digits need Shift.
    const pressed = [event.key.toUpperCase(), event.code.match(/^Digit(\d)/)?.[1]];
    const command = Object.values(commands())
      .flat()
      .find(({ key }) => pressed.includes(key));
    if (!command) return;
    event.preventDefault();
    exclusively(command.run);
  });

  const element = live(["selected", "info", "tab", "blind"], view);
  return { element, next: () => exclusively(next), stay: () => exclusively(() => show(state.feature)) };
}
