// The Review tab: the queue, the refit, and training data.

import { get, post } from "./api.js";
import { field, h, select } from "./dom.js";
import { createJudge } from "./judge.js";
import { layerUrl, live, state, watch } from "./state.js";
import { action, jobStatus, lastJob, missingResult, notes, startJob } from "./widgets.js";
import { counted, noun } from "./words.js";

const isActive = () => state.tab === "review" && Boolean(state.info?.path);

export function reviewPanel() {
  let queue, skipped;
  watch(["layer"], () => ([queue, skipped] = [[], []]));
  watch(["jobs"], () => (queue = [])); // a refit changes what is worth asking
  async function upNext() {
    // Another tab, or a click on the map, may have got to one first.
    while (queue.length) {
      const feature = queue.shift();
      if (!(await get(`${layerUrl()}/features/${feature}`)).judged) return feature;
    }
    queue = await post(`${layerUrl()}/queue`, { skipped });
    return queue.shift();
  }
  const judge = createJudge({
    isActive,
    upNext,
    skip: (feature) => skipped.push(feature),
    ending: () => h("p.note.good", `Nothing is left in the queue. Click any ${noun(state.info)} to look at it again.`),
  });
  let wasActive = false;
  watch(["tab", "info"], () => {
    if (isActive() && !wasActive) queueMicrotask(state.feature === null ? judge.next : judge.stay);
    wasActive = isActive();
  });
  const rest = live(
    ["info", "layer", "layers", "layerError", "jobs", "models"],
    () => missingResult("review") ?? [refit(), kept()],
  );
  return [judge.element, rest];
}

let model = null;

function refit() {
  const { refittable, reviewed, task, path, model_known: known } = state.info;
  if (!refittable) return null;
  const job = lastJob("refit");
  const models = state.models.filter((each) => each.task === task).map(({ id, name }) => [id, name]);
  if (!models.some(([id]) => id === model)) model = models[0]?.[0];
  const button = action("button", () => startJob(`${layerUrl()}/refit`, { model }), "Refit and regrade");
  button.disabled = !reviewed;
  return h(
    "section",
    h("div.row", h("h2", "Teach the model"), job?.state !== "running" && button),
    !known &&
      field(
        "Made by",
        select("The model that made this result", models, model, (id) => (model = id)),
      ),
    jobStatus(job, (done) => done.of === path && refitted(done)) ||
      h("p.faint", !reviewed && "Review a few first. ", "It learns from your reviews, and regrades only the rest."),
  );
}

function refitted({ reviews, changed, output, notes: own }) {
  const others = `${counted(changed, `other ${noun(state.info)}`)} now ${changed === 1 ? "differs" : "differ"}`;
  const saved = `The model is saved as ${output.split(/[\\/]/).at(-1)}, and can be picked under Run.`;
  return [
    h("p.note.good", `Learnt from ${counted(reviews, "review")}: ${others} from the first result. ${saved}`),
    notes(own),
  ];
}

let exported = null;

function kept() {
  const { reviewed, path } = state.info;
  const told = h("div.live", exported?.of === path && training(exported));
  const save = async () => {
    exported = { ...(await post(`${layerUrl()}/training`)), of: path };
    told.replaceChildren(training(exported));
  };
  return h(
    "section",
    h(
      "div.row",
      h("h2", `${counted(reviewed, noun(state.info))} reviewed`),
      reviewed > 0 && action("button.link", save, "Export for training"),
    ),
    told,
    h(
      "p.faint",
      "The most informative come first, and reviewed ones get thick lines. Each review is saved at once, beside ",
      h("code", path),
    ),
  );
}

function training({ training: folder, labels, notes: own }) {
  const command = `overlens train ${state.info.task} "${folder}" --from starter -o mine.onnx`;
  return h(
    "div.live",
    h("p.note.good", `Saved ${counted(labels, "label")}. Train on them, together with any labels that you had before: `, h("code", command)),
    notes(own),
  );
}
