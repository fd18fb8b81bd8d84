// Open the place that the address names, or the list of places.

import { get } from "./api.js";
import { fill, h, prose, toast } from "./dom.js";
import { home } from "./home.js";
import { listing, placeId, placeUrl } from "./state.js";

const page = document.getElementById("page");

addEventListener("hashchange", () => location.reload());
addEventListener("unhandledrejection", (event) => {
  if (event.reason.constructor === Error) event.preventDefault(); // one of ours, and no fault of the page
  if (event.reason.name !== "AbortError") toast(event.reason.message, true);
});

try {
  const { places, notes } = await listing;
  if (placeId) {
    const rendered = places.find(({ id }) => id === placeId)?.rendered;
    const doing = rendered ? "Rendering the town, before and after…" : "Opening…";
    fill(page, h("div.message", h("span.spinner"), h("p", doing)));
    const [place, { openPlace }] = await Promise.all([get(placeUrl), import("./place.js")]);
    await openPlace(page, place, places.length > 1);
  } else {
    fill(page, home(places, notes));
  }
} catch (error) {
  const back = h("a", { href: "/" }, "Back to the start");
  fill(page, h("div.message", h("h1", "This cannot be opened"), h("p", prose(error.message)), back));
}
