// The list of places to open.

import { h, icon } from "./dom.js";
import { counted, placeName } from "./words.js";

const STORIES = {
  fire: "A wildfire burns through part of a town.",
  flood: "Flood water rises over the low streets.",
  wind: "A storm tears off roofs along its path.",
};

export function home(places, notes) {
  const rendered = places.every((place) => place.rendered);
  const [title, lead] = rendered
    ? ["Try it on a rendered disaster", "These towns are drawn by the computer. They are not real imagery."]
    : ["Choose a place", "Look at its imagery, run a model on it, correct the result and report the totals."];
  return h(
    "main.home",
    h("div.brand", h("img", { src: "icon.svg", width: 26, height: 26, alt: "" }), "overlens"),
    h("div", h("h1", title), h("p.lead", lead)),
    h(rendered ? "ul.places.few" : "ul.places", places.map(card)),
    rendered && h("p.faint", "For your own imagery, start the map with ", h("code", "overlens view FILE-OR-FOLDER")),
    notes.length > 0 &&
      h(
        "details",
        h("summary", `${counted(notes.length, "file")} left out`),
        notes.map((note) => h("p.note", note)),
      ),
  );
}

function card(place) {
  const { id, rendered, set, images, results } = place;
  const facts = [set, images && counted(images, "image"), results && counted(results, "result")];
  const onerror = (event) => event.target.remove();
  const picture = !rendered && h("img", { src: `/api/places/${id}/thumbnail`, alt: "", loading: "lazy", onerror });
  return h(
    "li",
    h(
      "a",
      { href: `#place=${id}` },
      h(rendered ? `div.thumbnail.${rendered}` : "div.thumbnail", icon(rendered ?? "map"), picture),
      h("h2.cut", placeName(place)),
      h("p.faint", rendered ? STORIES[rendered] : facts.filter(Boolean).join(" · ")),
    ),
  );
}
