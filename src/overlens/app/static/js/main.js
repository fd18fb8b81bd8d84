// Open the place that the address names, or the list of places.

import { get } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { home } from "./home.js";
import { placeId, placeUrl } from "./state.js";

const page = document.getElementById("page");

addEventListener("hashchange", () => location.reload());
addEventListener("unhandledrejection", (event) => {
  if (event.reason.constructor === Error) event.preventDefault(); // one of ours, and no fault of the page
  if (event.reason.name !== "AbortError") toast(event.reason.message, true);
});

try {
  const listing = await get("/api/places");
  const entry = listing.places.find(({ id }) => id === placeId);
  if (placeId) {
    const doing = entry?.rendered ? "Rendering the town, before and after…" : "Opening…";
    fill(page, h("div.message", h("span.spinner"), h("p", doing)));
    const [place, { openPlace }] = await Promise.all([get(placeUrl), import("./place.js")]);
    await openPlace(page, place, listing.places.length > 1);
  } else if (listing.places.length === 1) {
    location.replace(`#place=${listing.places[0].id}`);
  } else {
    fill(page, home(listing));
  }
} catch (error) {
  const back = h("a", { href: "/" }, "Back to the start");
  fill(page, h("div.message", h("h1", "This cannot be opened"), h("p", error.message), back));
}
