// Keep the page in step with the server, and so with jobs and with other tabs.

import { get, latest } from "./api.js";
import { layerUrl, placeUrl, state, update, watch } from "./state.js";

const AT_WORK_MS = 400;
const AT_REST_MS = 2000;

export const refreshContents = latest(async () => {
  const contents = await get(`${placeUrl}/contents`);
  const running = state.jobs.filter((job) => job.state === "running").map((job) => job.id);
  const made = contents.jobs.find((job) => job.state === "done" && running.includes(job.id))?.result;
  const chosen = (all, id) => {
    const among = (wanted) => all.find((each) => each.id === wanted)?.id;
    return among(made) ?? (id === "" ? id : (among(id) ?? all.at(-1)?.id ?? null));
  };
  // A scenario's true grades would give the answer away.
  const layers = contents.layers.filter((each) => !(each.truth && state.place.rendered) || each.id === state.layer);
  const [layer, cover] = [chosen(layers, state.layer), chosen(contents.covers, state.cover)];
  update({ ...contents, offline: null, ...layerChange(layer), ...coverChange(cover) });
});

export const refreshLayer = latest(async () => {
  const { layer } = state;
  if (!layer || state.layerError) return;
  const info = await get(layerUrl()).catch((error) => (error.status ? { error } : Promise.reject(error)));
  if (layer !== state.layer) return;
  if (state.info && info.ready && info.layout !== state.info.layout)
    location.reload(); // the features are others now
  else if (info.error) update({ layerError: info.error.message, info: null });
  else if (info.ready) update({ info });
  else setTimeout(refreshLayer); // the server holds each request until it is ready, or for a second
});

export const refreshSelected = latest(async () => {
  const { feature, layer } = state;
  if (feature === null || !state.info) return update({ selected: null });
  const selected = await get(`${layerUrl()}/features/${feature}`).catch((error) =>
    error.status === 404 ? null : Promise.reject(error),
  );
  if (feature === state.feature && layer === state.layer) update({ selected, feature: selected && feature });
});

export function layerChange(layer) {
  const fresh = { layer, info: null, layerError: null, selected: null, feature: null, hidden: [], score: 0 };
  return layer === state.layer ? {} : fresh;
}

export function coverChange(cover) {
  return cover === state.cover ? {} : { cover, coverHidden: [] };
}

export async function keepInStep() {
  await refreshContents();
  watch(["layer"], refreshLayer);
  watch(["feature", "info"], refreshSelected);
  let last = Date.now();
  const poll = latest(async () => {
    await Promise.all([refreshContents(), refreshLayer()]).catch((error) => update({ offline: error.message }));
    last = Date.now();
  });
  setInterval(() => {
    const loading = state.layer && !state.info && !state.layerError;
    const atWork = loading || state.jobs.some((job) => job.state === "running");
    if (!document.hidden && Date.now() - last >= (atWork ? AT_WORK_MS : AT_REST_MS)) poll();
  }, AT_WORK_MS / 2);
}
