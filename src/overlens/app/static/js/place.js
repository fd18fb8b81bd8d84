// An open place: the map, and the four tabs beside it.

import { fill, h, icon } from "./dom.js";
import { estimatePanel } from "./estimate.js";
import { explorePanel } from "./explore.js";
import { stage, startMaps } from "./map.js";
import { mapControls } from "./map-controls.js";
import { showOverlays } from "./overlays.js";
import { reviewPanel } from "./review.js";
import { runPanel, runScenario } from "./run.js";
import { showSketch } from "./sketch.js";
import { live, state, update, watch } from "./state.js";
import { keepInStep } from "./sync.js";
import { failure } from "./widgets.js";
import { capital, placeName } from "./words.js";

const PANELS = { explore: explorePanel, run: runPanel, review: reviewPanel, estimate: estimatePanel };

export async function openPlace(page, place, oneOfMany) {
  update({ place, tab: Object.hasOwn(PANELS, state.tab) ? state.tab : "explore" });
  document.title = `${placeName(place)} · overlens`;
  const header = h(
    "header",
    h("img", { src: "icon.svg", width: 24, height: 24, alt: "overlens" }),
    h("h1.cut", placeName(place)),
    oneOfMany && h("a", { href: "/" }, icon("back"), "All places"),
  );
  const layout = h("main.place", header, h("nav", { role: "tablist" }, live(["tab"], tabs)), stage);
  // The result is asked for first, so that the server's answer and the making of the maps overlap.
  await keepInStep();
  fill(page, layout);
  startMaps();
  showOverlays();
  showSketch();
  stage.append(...mapControls());

  for (const [name, build] of Object.entries(PANELS)) {
    const offline = live(["offline"], () => state.offline && h("section", failure(state.offline)));
    const panel = h("div.panel", { role: "tabpanel", "aria-label": capital(name) }, offline, build());
    watch(["tab"], () => (panel.hidden = state.tab !== name));
    stage.before(panel);
  }
  if (place.rendered) runScenario();
}

function tabs() {
  return Object.keys(PANELS).map((tab) =>
    h("button", { role: "tab", name: tab, "aria-selected": state.tab === tab, onclick: () => open(tab) }, capital(tab)),
  );
}

function open(tab) {
  if (tab === state.tab) return;
  // The divider would run through each building that the queue brings to the middle.
  const judging = tab === "review" || tab === "estimate";
  update({ tab, side: judging && state.side === "swipe" ? "after" : state.side });
}
