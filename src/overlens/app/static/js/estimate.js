// The Estimate tab: check a random sample, read the totals with their intervals, and save the report.

import { get, latest, post } from "./api.js";
import { swatch, track } from "./chart.js";
import { field, h, select } from "./dom.js";
import { createJudge, isClassifier } from "./judge.js";
import { colourOf, layerUrl, live, state, update, watch } from "./state.js";
import { downloadButton, failure, missingResult, notes, waiting } from "./widgets.js";
import { className, counted, noun, number, percent } from "./words.js";

const WIDTHS = [0.3, 0.2, 0.1, 0.05, 0.02].map((width) => [`${width}`, `±${100 * (width / 2)}% of all`]);
const OTHER_NAMES = { rejected: "Not there", unclear: "Cannot tell" };

let width = "0.1";
let checking = false;
let estimate = null;

const isOpen = () => state.tab === "estimate" && Boolean(state.info?.path);

export function estimatePanel() {
  const judge = createJudge({
    sample: true,
    isActive: () => isOpen() && checking,
    upNext: async () => (await post(`${layerUrl()}/sample`))[0],
    ending: () => h("p.note.good", `Every ${noun(state.info)} has been checked, so the totals are exact.`),
  });
  const check = (on) => {
    checking = on;
    // A checker who sees the model's grade tends to agree with it.
    update({ blind: on && isClassifier(), feature: null, selected: null });
    judge.element.redraw();
    top.redraw();
    if (on) judge.next();
  };
  const refresh = latest(async () => {
    const { layer } = state;
    if (!isOpen()) return;
    estimate = await get(`${layerUrl()}/estimate?width=${width}`).then(
      (summary) => ({ ...summary, layer }),
      (error) => ({ error, layer }),
    );
    bottom.redraw();
  });
  const top = live(["info", "layer", "layers", "layerError"], () => missingResult("estimate") ?? introduction(check));
  const bottom = live(["info"], () => state.info?.path && totals(refresh));
  watch(["tab", "layer"], () => checking && check(false));
  watch(["tab", "info"], refresh);
  return [top, judge.element, bottom];
}

function introduction(check) {
  if (checking) {
    const question = isClassifier() ? "What do you see?" : "Is it right?";
    return h(
      "section.asking",
      h("div.row", h("h2", question), h("button.link", { onclick: () => check(false) }, "Stop")),
    );
  }
  return h(
    "section",
    h("h2", "How many are there really?"),
    h(
      "p.faint",
      `The model makes mistakes. Check ${noun(state.info)}s picked at random, and the totals are corrected for them.`,
    ),
    h("button.primary", { onclick: () => check(true) }, "Check the sample"),
  );
}

function totals(refresh) {
  if (estimate?.layer !== state.layer) return h("section", waiting("Adding up…"));
  if (estimate.error) return h("section", failure(estimate.error.message));
  const { totals: all, sampled, more_reviews: more, not_observed: unseen, features } = estimate;
  const rows = all.filter((row) => row.mapped || row.estimate || !Object.hasOwn(OTHER_NAMES, row.name));
  const most = Math.max(1, ...rows.flatMap((row) => [row.mapped, row.high ?? 0]));
  const known = rows.some((row) => row.estimate !== null);
  const change = (chosen) => refresh((width = chosen));
  return [
    h(
      "section",
      h(
        "div.row",
        h("h2", known ? "Totals, with 95% intervals" : "Totals as mapped"),
        h("span.faint", `${number(sampled)} checked`),
      ),
      h(
        "ul.chart.totals",
        rows.map((row) => total(row, most)),
      ),
      h(
        "p.faint",
        known
          ? "A bar is the interval, and a tick the model's own count."
          : "Intervals come once enough of the sample is checked.",
      ),
      unseen > 0 &&
        h(
          "p.faint",
          `Not observed, and in no total: ${counted(unseen, noun(state.info))} (${percent(unseen / features)}).`,
        ),
    ),
    h(
      "section",
      field("Aim for", select("Wanted width", WIDTHS, width, change)),
      h(
        "p.note.good",
        more ? `About ${counted(more, "more check")} would get there.` : "The intervals are that narrow now.",
      ),
      downloadButton("Download the situation report", () => `${layerUrl()}/report?width=${width}`),
      notes(estimate.notes),
    ),
  ];
}

function total({ name, mapped, estimate: middle, low, high }, most) {
  const colour = colourOf(name === "unclear" ? "not-observed" : name);
  const title = Object.hasOwn(OTHER_NAMES, name) ? OTHER_NAMES[name] : className(name);
  const figures =
    middle === null
      ? number(mapped)
      : [h("b", number(middle)), h("span.faint", ` (${number(low)} to ${number(high)})`)];
  return h(
    "li",
    h("div.row", swatch(colour), h("span.cut.grow", title), h("span.number", figures)),
    middle === null ? track(colour, mapped / most) : track(colour, high / most, low / most, mapped / most),
  );
}
