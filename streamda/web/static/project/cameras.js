// Every camera's picture and states, and the way to the first camera.

import {
  button,
  count,
  el,
  empty,
  fill,
  get,
  heading,
  linkTo,
  list,
  name,
  search,
  sentence,
  setText,
} from "../shell/index.js";
import { banner, newClassBanner, nextStep, troubles } from "./advice.js";
import { WHOLE_FRAME, caption, liveFrame, place, shape, stateOf, statusBadge } from "./frame.js";
import { addSimulatedCamera, askForSource } from "./source.js";

/** @import { Page } from "../shell/index.js" */
/** @import { Camera, Overview } from "./frame.js" */

const FEW = 4; // cameras, whose pictures can all be kept as current as their states
const AT_ONCE = 12; // cameras that are shown, and that "Show more" adds

/** @param {Page} page */
export function openCameras(page) {
  /** @type {Overview | undefined} */
  let overview;
  let most = AT_ONCE;
  const summary = el("span");
  const finder = el("input", {
    type: "search",
    ariaLabel: "Find a camera",
    placeholder: "Find a camera",
  });
  const add = button("Add a camera…", () => askForSource());
  const top = heading("Cameras", summary, finder, add);
  const advice = el("div", { className: "stack advice" });
  const tiles = el("div", { className: "tiles cameras" });
  const noMatch = empty("No camera has such a name");
  const more = button("Show more", () => ((most += AT_ONCE), showTiles()));
  const welcome = empty(
    "Start with a camera",
    "Give its address, draw boxes around what matters, and name a few groups of pictures. Each box then reports its state, live.",
    button("Add a camera…", () => askForSource(), { className: "primary" }),
    button("Try a simulated camera", addSimulatedCamera),
  );
  const newClass = newClassBanner(page, () => Boolean(overview?.has_model));
  page.root.append(top, advice, newClass, welcome, tiles, noMatch, more);
  finder.value = page.params.find ?? "";
  finder.oninput = () => (page.remember({ find: finder.value }), showTiles());

  function showTiles() {
    const all = overview?.cameras ?? [];
    const troubledFirst = all.toSorted((a, b) => +!a.report?.problem - +!b.report?.problem);
    const found = search(troubledFirst, (camera) => camera.name, finder.value);
    const shown = found.slice(0, most);
    list(
      tiles,
      shown.map((camera) => camera.name),
      String,
      (camera) => tile(camera, all.length > FEW ? 4000 : 700),
    );
    shown.forEach((camera, index) => update(tiles.children[index], camera));
    more.hidden = found.length <= most;
    noMatch.hidden = found.length > 0 || !all.length;
  }

  page.watch(
    () => get("project/overview"),
    (/** @type {Overview} */ data) => {
      const { cameras } = (overview = data);
      const offline = cameras.filter((camera) => camera.report?.problem).length;
      setText(
        summary,
        count(cameras.length, "camera") + (offline ? `, ${offline} in trouble` : ""),
      );
      top.hidden = !cameras.length;
      welcome.hidden = cameras.length > 0;
      finder.hidden = cameras.length <= AT_ONCE && !finder.value;
      const next = banner(
        "paused",
        el("p", {}, "Pictures of each region are gathering. Name a few groups of them, and train."),
        nextStep("Name pictures", linkTo("naming")),
      );
      fill(advice, ...troubles(data), cameras.length > 0 && !data.has_model && next);
      showTiles();
    },
    { every: 1000 },
  );
}

/**
 * @param {string} camera
 * @param {number} every the ms between two of its pictures
 */
function tile(camera, every) {
  const stage = el(
    "div",
    { className: "stage" },
    liveFrame(camera, every),
    el("div", { className: "boxes" }),
  );
  const href = linkTo("live", { camera });
  return el(
    "a",
    { className: "panel camera-tile", href },
    stage,
    el("div", { className: "about" }),
  );
}

/**
 * Brings a tile up to date, and leaves its picture alone.
 * @param {Element} node
 * @param {Camera} camera
 */
function update(node, camera) {
  const [stage, about] = /** @type {HTMLElement[]} */ ([...node.children]);
  const regions = camera.regions.length ? camera.regions : [{ name: "frame", box: WHOLE_FRAME }];
  const boxes = regions.map((region) => {
    const box = el("div", { className: camera.regions.length ? "region" : "region whole" });
    place(box, region.box);
    caption(box, null, stateOf(camera, region.name));
    return box;
  });
  shape(stage, camera);
  stage.classList.toggle("stale", camera.report?.problem === "offline");
  fill(stage.children[1], ...boxes);
  const cause =
    camera.report?.cause && el("p", { className: "quiet" }, sentence(camera.report.cause));
  fill(about, el("strong", {}, name(camera.name)), statusBadge(camera), cause);
}
