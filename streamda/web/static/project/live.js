// One camera: its picture, its regions to edit, and each region's state.

import {
  ago,
  ask,
  button,
  el,
  fill,
  get,
  go,
  linkTo,
  list,
  name,
  panel,
  post,
  sentence,
  toast,
  urlOf,
} from "../shell/index.js";
import { banner, newClassBanner, nextStep, troubles } from "./advice.js";
import { Editor } from "./editor.js";
import { stateOf, statusBadge } from "./frame.js";
import { askForSource } from "./source.js";

/** @import { Page } from "../shell/index.js" */
/** @import { Camera, Move, Overview } from "./frame.js" */

const HOW =
  "Drag on the picture to draw a region. Drag a region to move it, and its corner to resize it. Arrow keys move the chosen region, and with Shift resize it.";

/** @param {Page} page */
export function openLive(page) {
  const { camera } = page.params;
  let hasModel = false;
  const editor = new Editor(camera, () => refresh());
  const [advice, move] = [
    el("div", { className: "stack advice" }),
    el("div", { className: "advice" }),
  ];
  const regions = el("ul", { className: "regions" });
  const none = el(
    "p",
    { className: "quiet" },
    "There is none yet, so the whole frame counts as one.",
  );
  const about = el("div", { className: "row" });
  const next = panel(
    "Next",
    el(
      "p",
      { className: "quiet" },
      "Pictures of each region are gathering. Name a few groups of them, and train.",
    ),
    nextStep("Name pictures", linkTo("naming")),
  );
  const aside = el(
    "div",
    { className: "stack" },
    newClassBanner(page, () => hasModel),
    panel(
      "Regions",
      regions,
      none,
      button("Add a region…", () => void editor.add()),
    ),
    next,
    panel(
      "Camera",
      about,
      el(
        "div",
        { className: "row" },
        button("Change address…", () => askForSource(camera)),
        button("Remove…", () => removeCamera(camera), {
          className: "danger",
          ariaLabel: "Remove the camera",
        }),
      ),
    ),
  );
  const how = el("p", { className: "quiet" }, HOW);
  const main = el("div", { className: "stack" }, advice, move, editor.stage, how);
  page.root.append(el("div", { className: "columns" }, main, aside));

  const refresh = page.watch(
    async () => ({ version: editor.version, ...(await get("project/overview", { camera })) }),
    (/** @type {Overview & {version: number}} */ data) => {
      const [shown] = data.cameras;
      const { report } = shown;
      next.hidden = hasModel = data.has_model;
      none.hidden = shown.regions.length > 0;
      editor.show(shown, data.version);
      const since = report?.since ? ` It began ${ago(report.since)}.` : "";
      const cause = report?.cause && banner("bad", el("p", {}, sentence(report.cause) + since));
      fill(advice, cause, ...troubles(data));
      list(move, report?.moved ? [report.moved] : [], String, (each) => movedPanel(camera, each));
      fill(about, statusBadge(shown), el("span", { className: "quiet" }, name(shown.source)));
      list(
        regions,
        rowsOf(shown),
        (row) => row.region,
        (row) => regionRow(row, editor),
      );
    },
    { every: 700 },
  );
}

/** @param {Camera} camera */
const rowsOf = (camera) =>
  camera.regions.map(({ name: region }) => ({ region, state: stateOf(camera, region) }));

/**
 * @param {ReturnType<typeof rowsOf>[number]} row
 * @param {Editor} editor
 */
function regionRow({ region, state }, editor) {
  const title = el("span", {}, name(region), state && el("strong", {}, name(state)));
  const rename = button("Rename…", () => void editor.rename(region), {
    ariaLabel: `Rename ${region}`,
  });
  const remove = button("✕", () => editor.remove(region), { ariaLabel: `Remove ${region}` });
  return el("li", {}, title, rename, remove);
}

/**
 * @param {string} camera
 * @param {Move} move
 */
function movedPanel(camera, { since, before, after }) {
  const figures = Object.entries({ Before: before, Now: after }).map(([text, path]) => {
    const ref = path.split("/").slice(-2).join("/"); // within the crop store
    const src = urlOf("project/picture", { ref, large: true, since });
    return el(
      "figure",
      {},
      el("img", { src, alt: `${text}, with the regions` }),
      el("figcaption", { className: "quiet" }, text),
    );
  });
  async function realign() {
    await post("project/realign", { camera });
    toast("The regions now follow the scene");
  }
  return panel(
    "This camera has moved",
    el("p", {}, "Its regions no longer show what they were drawn on. Turn it back, or move them."),
    el("div", { className: "tiles before-after" }, ...figures),
    button("Move the regions", realign, { className: "primary" }),
  );
}

/** @param {string} camera */
async function removeCamera(camera) {
  const isRemoved = await ask({
    title: `Remove the camera “${camera}”?`,
    text: "Its address and its regions are deleted. Its pictures and labels stay.",
    confirm: "Remove",
    danger: true,
    action: () => post("project/remove", { camera }),
  });
  if (isRemoved) go("cameras");
}
