// Numbers and names as people say them.

const NOUNS = { damage: "building", buildings: "building", objects: "object", classify: "site" };
const HYPHENATED = ["no-damage", "minor-damage", "major-damage", "not-observed"];

export const number = (value) => Math.round(value).toLocaleString("en");
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
export const plural = (count, word) => `${word}${Math.round(count) === 1 ? "" : "s"}`;
export const counted = (count, word) => `${number(count)} ${plural(count, word)}`;
export const noun = (info) => NOUNS[info.task];
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const placeName = ({ name, set }) => (set ? name.split("-").map(capital).join(" ") : name);
export const duration = (seconds) => (seconds < 90 ? `${number(seconds)} s` : `${number(seconds / 60)} min`);
export const className = (name) => capital(HYPHENATED.includes(name) ? name.replace("-", " ") : name);

export function area(squareMetres) {
  const [unit, size] = squareMetres >= 1e6 ? ["km²", 1e6] : squareMetres >= 1e4 ? ["ha", 1e4] : ["m²", 1];
  return `${(squareMetres / size).toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`;
}
