// Every label that a camera has, newest first, to be found, changed or withdrawn.

import * as ui from "../shell/index.js";
import { keysPanel } from "./desk.js";
import { Grid } from "./grid.js";
import { getLabels } from "./server.js";
import { Sheet } from "./sheet.js";

/** @import { Frame } from "./sheet.js" */

const { el } = ui;

const CARDS = 60; // shown at first, and added by "Show more"

/**
 * @param {string} stream
 * @returns {Promise<Omit<Frame, "answer">[]>}
 */
async function labelledFrames(stream) {
  return (await getLabels(stream)).toReversed().map(({ id, ref, label, time, key, in_use }) => {
    const note = in_use ? [time && ui.ago(time), key].filter(Boolean).join(", ") : "set aside";
    return { stream, id, ref, given: label, note };
  });
}

/** @param {ui.Page} page */
export function openLabels(page) {
  const stream = page.params.camera;
  const sheet = new Sheet(null, page.signal);
  const grid = new Grid(sheet, page.signal);
  let limit = CARDS;

  const filter = el("select", { id: "filter" });
  const input = el("input", { type: "search", value: page.params.find ?? "" });
  const undo = ui.button("Undo", () => grid.undo(), { id: "undo" });
  const more = ui.button("", () => {
    limit += CARDS;
    layOut(grid.cards.at(-1)?.frame);
  });
  const nothing = el("div", { role: "status" });
  const counts = el("span", { id: "counts" });
  const choices = el(
    "div",
    { className: "choices" },
    ui.field("Show", filter),
    ui.field("Find a frame by its ref", input),
  );
  const bar = el("footer", { className: "desk-bar" }, counts, undo);
  const content = el("div", { className: "stack" }, choices, grid.node, nothing, more, bar);
  const keys = keysPanel([
    ["Change", "A–Z"],
    ["Withdraw", "Delete"],
  ]);
  const aside = el("aside", { className: "stack" }, keys);
  page.root.append(el("div", { className: "columns" }, el("div", {}, content), aside));

  /** @param {Frame} [current] */
  function layOut(current) {
    const groups = Map.groupBy(sheet.frames, (frame) => frame.given ?? "");
    const options = [...groups].map(
      ([label, { length }]) => new Option(`${ui.nameOf(label)} (${length})`, label),
    );
    options.sort((a, b) => ui.alphabetical(a.text, b.text));
    filter.replaceChildren(new Option("all classes", ""), ...options);
    filter.value = groups.has(page.params.only) ? page.params.only : "";
    const found = ui.search(groups.get(filter.value) ?? sheet.frames, (x) => x.ref, input.value);
    limit = Math.max(limit, current ? found.indexOf(current) + 1 : 0);
    grid.show(found.slice(0, limit), current);
    more.hidden = found.length <= limit;
    ui.setText(more, `Show more (${found.length - limit} left)`);
    choices.hidden = !sheet.frames.length;
    nothing.hidden = found.length > 0;
    const href = ui.linkTo("review", { camera: stream });
    const review = el("a", { href, className: "button primary" }, "Review frames");
    ui.fill(
      nothing,
      sheet.frames.length
        ? ui.empty("No label matches", `No ref contains “${input.value.trim()}”.`)
        : ui.empty("No labels yet", "A review offers the frames that are most worth one.", review),
    );
  }

  /**
   * @param {string} only
   * @param {string} find
   * @param {Frame} [current]
   */
  function narrow(only, find, current) {
    page.remember({ only, find });
    input.value = find;
    limit = CARDS;
    layOut(current);
  }

  filter.onchange = input.oninput = () => narrow(filter.value, input.value);
  grid.addEventListener("reveal", (event) =>
    narrow("", "", /** @type {CustomEvent} */ (event).detail),
  );
  grid.addEventListener("change", () => {
    undo.disabled = !sheet.canUndo;
    ui.setText(counts, ui.count(sheet.frames.filter((x) => x.answer !== null).length, "label"));
  });
  const load = () => sheet.turn(() => labelledFrames(stream));
  page.watch(load, () => layOut(), { every: 0, into: content });
}
