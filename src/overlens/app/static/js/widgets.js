// Pieces that several tabs share.

import { download, post } from "./api.js";
import { drawArea } from "./draw.js";
import { empty, h, icon, prose } from "./dom.js";
import { placeUrl, state, update } from "./state.js";
import { refreshContents } from "./sync.js";
import { duration, percent } from "./words.js";

export const notes = (all = []) => all.map((note) => h("p.note", prose(note)));
export const failure = (message) => h("p.note.bad", { role: "alert" }, prose(message));
export const waiting = (text) => h("p.row.start.faint", h("span.spinner"), text);
export const lastJob = (kind) => state.jobs.findLast((job) => job.kind === kind);
export const runButton = () => h("button.primary", { onclick: () => update({ tab: "run" }) }, "Run a model");

/** A button that is disabled until its work is done. */
export function action(selector, work, ...children) {
  const onclick = async () => {
    const spinner = button.appendChild(h("span.spinner"));
    button.disabled = true;
    await work().finally(() => {
      button.disabled = false;
      spinner.remove();
    });
  };
  const button = h(selector, { onclick }, children);
  return button;
}

export function downloadButton(text, url, selector = "button") {
  return action(selector, () => download(url()), icon("download"), text);
}

export function areaButton() {
  return state.area
    ? h("button.link", { name: "area", onclick: () => update({ area: null }) }, "Clear the area")
    : h("button.link", { name: "area", onclick: drawArea }, "Draw an area");
}

export async function startJob(url, body) {
  const job = await post(url, body);
  // It is noted as running even if it is over by now, so that the next refresh opens its result.
  update({ jobs: [...state.jobs.filter(({ id }) => id !== job.id), { ...job, state: "running" }] });
  await refreshContents();
}

/** A job's progress, or why it stopped. `done` says what came of one that went well. */
export function jobStatus(job, done) {
  if (!job) return null;
  if (job.state === "done") return done(job);
  if (job.state === "failed") return failure(job.error);
  if (job.state === "cancelled") {
    return h("p.note", job.kind === "run" ? "Cancelled. The same run would carry on from there." : "Cancelled.");
  }
  const left = job.seconds_left === null ? "" : `, ${duration(job.seconds_left)} left`;
  // On the way down, because the button is drawn anew several times a second.
  const cancel = () => post(`${placeUrl}/jobs/${job.id}/cancel`).then(refreshContents);
  return [
    h(
      "div.row",
      h("span", job.stage, h("span.faint", job.share ? ` ${percent(job.share)}${left}` : "…")),
      h("button.link", { name: "cancel", onpointerdown: cancel, onclick: cancel }, "Cancel"),
    ),
    h("progress", { value: job.share || null, "aria-label": job.stage }),
  ];
}

/** What to show in place of a tab that needs a result to work on; null if there is one. */
export function missingResult(verb) {
  if (state.layerError) return h("section", failure(state.layerError));
  if (state.layer && !state.info) return h("section", waiting("Reading the result…"));
  if (state.info?.path) return null;
  if (!state.layers.some((layer) => !layer.truth)) {
    return empty("map", `Nothing to ${verb} yet`, "Run a model on this place first.", runButton());
  }
  const choose = h("button", { onclick: () => update({ tab: "explore" }) }, "Go to Explore");
  return empty("map", "Choose a result", `Under Explore, choose the model's result to ${verb}.`, choose);
}
