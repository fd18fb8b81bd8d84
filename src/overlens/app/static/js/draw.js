// Draw and reshape on the map. Each function resolves to the corners, or to null if it is cancelled.

import { drag, fill, h, svg } from "./dom.js";
import { boxOf, listen, maps, stage } from "./map.js";
import { draft, outline, toCorner, toScreen } from "./sketch.js";
import { state, update, watch } from "./state.js";

const NEAR_PX = 7;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let cancel = () => {};
watch(["tab", "layer"], () => cancel());

/** A polygon takes a click for each corner, and a box one for each of two opposite corners. */
export function draw({ box = false } = {}) {
  const corners = [];
  let pointer = null;
  const shaped = (all) => (box && all.length > 1 ? boxOf(all[0], all.at(-1)) : all);
  const near = (corner, other) => other && toScreen(corner).dist(toScreen(other)) < NEAR_PX;
  const words = box ? "Click two opposite corners." : "Click each corner, then the first one again.";
  const { result, finish, paint, signal } = begin(
    "draw",
    words,
    () => shaped(corners),
    () => {
      const all = pointer ? [...corners, pointer] : corners;
      return [all.length > 1 && outline([shaped(all)]), all.map((corner) => dot("circle", corner, 4))];
    },
  );
  const add = (corner) => {
    if (corners.length > 2 && (near(corner, corners[0]) || near(corner, corners.at(-1)))) return finish();
    if (!near(corner, corners.at(-1))) corners.push(corner);
    return box && corners.length === 2 ? finish() : paint();
  };
  const point = (corner) => {
    pointer = corner;
    paint();
  };
  listen("click", ({ lngLat }) => add(lngLat.toArray()), { signal });
  listen("mousemove", ({ lngLat }) => point(lngLat.toArray()), { signal });
  onKeys(signal, ({ key, shiftKey }) => {
    const { x, y } = toScreen(pointer ?? maps[0].getCenter());
    const [across, down] = (ARROWS[key] ?? [0, 0]).map((way) => way * (shiftKey ? 2 : 12));
    if (key === " ") add(toCorner({ x, y }));
    else if (key === "Backspace") point(corners.pop() ?? pointer);
    else if (key in ARROWS) point(toCorner({ x: x + across, y: y + down }));
    else return false;
  });
  return result;
}

/** Move the corners of a ring. A box stays a rectangle, at its own angle. */
export function reshape(ring, { box = false } = {}) {
  let corners = ring.slice(0, -1);
  const words = box ? "Drag a corner." : "Drag a corner or a side. Right-click a corner to remove it.";
  const grab = (event, i) => {
    if (event.button) return;
    event.preventDefault();
    const start = corners.map(toScreen);
    drag(({ clientX, clientY }) => {
      const { left, top } = stage.getBoundingClientRect();
      const to = { x: clientX - left, y: clientY - top };
      corners = box ? stretched(start, i, to).map(toCorner) : corners.with(i, toCorner(to));
      paint();
    });
  };
  const remove = (event, i) => {
    event.preventDefault();
    if (!box && corners.length > 3) corners.splice(i, 1);
    paint();
  };
  const middle = (corner, i) => {
    const between = corner.map((value, axis) => (value + corners[(i + 1) % corners.length][axis]) / 2);
    const onpointerdown = (event) => {
      corners.splice(i + 1, 0, between);
      grab(event, i + 1);
    };
    return dot("circle.handle.middle", between, 5, { onpointerdown });
  };
  const handle = (corner, i) =>
    dot("circle.handle", corner, 7, { onpointerdown: (e) => grab(e, i), oncontextmenu: (e) => remove(e, i) });
  const { result, paint } = begin(
    "reshape",
    words,
    () => corners,
    () => [outline([corners]), !box && corners.map(middle), corners.map(handle)],
  );
  return result;
}

export async function drawArea() {
  const corners = await draw();
  if (corners) update({ area: corners.map((corner) => corner.map((degrees) => +degrees.toFixed(7))) });
  return state.area;
}

function begin(mode, words, cornersNow, picture) {
  cancel();
  const over = new AbortController();
  const { signal } = over;
  const paint = () => signal.aborted || fill(draft, picture());
  const result = new Promise((resolve) => signal.addEventListener("abort", () => resolve(signal.reason.corners)));
  const end = (corners) => {
    if (signal.aborted) return;
    over.abort({ corners });
    bar.remove();
    fill(draft);
    stage.classList.remove("drawing");
    setTimeout(() => state.drawing || maps.forEach((map) => map.doubleClickZoom.enable()), 400);
    update({ drawing: false });
  };
  const finish = () => cornersNow().length > 2 && end(cornersNow());
  cancel = () => end(null);
  const bar = h(
    "div.floating.instructions",
    words,
    h("button", { onclick: cancel }, "Cancel", h("kbd", "Esc")),
    h("button.primary", { onclick: finish }, "Done", h("kbd", "Enter")),
  );
  stage.append(bar);
  stage.classList.add("drawing");
  for (const map of maps) map.doubleClickZoom.disable();
  onKeys(signal, ({ key }) => (key === "Enter" ? void finish() : key === "Escape" && cancel()));
  listen("move", paint, { signal });
  update({ drawing: mode });
  paint();
  return { result, finish, paint, signal };
}

/** Take keys before anything else does, but for those that `take` answers with false. */
function onKeys(signal, take) {
  const react = (event) => {
    if (take(event) === false) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("keydown", react, { signal, capture: true });
}

function dot(selector, corner, r, handlers = {}) {
  const { x, y } = toScreen(corner);
  return svg(selector, { cx: x, cy: y, r, ...handlers });
}

/** Return a rectangle's screen points with corner `i` moved, and the opposite one where it was. */
function stretched(points, i, to) {
  const fixed = points[(i + 2) % 4];
  const reach = { x: to.x - fixed.x, y: to.y - fixed.y };
  return points.map((point, j) => {
    if (j % 2 === i % 2) return j === i ? to : fixed;
    const side = point.sub(fixed).unit();
    return fixed.add(side.mult(side.x * reach.x + side.y * reach.y));
  });
}
