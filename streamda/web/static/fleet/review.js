// A camera's review: the frames that are most worth a label, with the model's answer on each.

import * as ui from "../shell/index.js";
import { Desk, keysPanel } from "./desk.js";
import { accuracyOf, healthOf, reasonOf, timeOf, troubleOf } from "./figures.js";
import { getCamera } from "./server.js";

/** @import { Camera, HistoryEvent } from "./server.js" */
/** @import { Frame } from "./sheet.js" */

const { el } = ui;

/**
 * What labels have changed, from the camera's own history, so that it is true in every browser.
 * @param {Camera} camera
 * @param {HistoryEvent[]} events newest first
 */
function effectsOf(camera, events) {
  const held = [
    camera.frozen && "The camera is frozen, so new labels take effect once it is resumed.",
    camera.feed === "foreign" && "Labels take effect once its feed is no longer foreign.",
    camera.observe_only && "The daemon only observes, so labels change no answer that it gives.",
  ].find(Boolean);
  const lines = events.map((event) =>
    el("p", {}, reasonOf(event), " ", el("span", { className: "quiet" }, timeOf(event.time))),
  );
  const none = !lines.length && el("p", {}, "Nothing yet. Each answer is saved at once.");
  return [held && el("p", {}, el("b", {}, held)), none, ...lines];
}

/** @param {Camera} camera */
const figuresOf = (camera) =>
  ui.facts([
    ["Labels", camera.labels?.toLocaleString("en") ?? "–"],
    ["Accuracy", accuracyOf(camera)],
    ["Health", healthOf(camera)],
    ["Model", `${camera.serving} v${camera.version}`],
  ]);

/** @param {ui.Page} page */
export function openReview(page) {
  const stream = page.params.camera;
  const filter = el("select", { id: "filter" });
  const orders = [new Option("most useful first", ""), new Option("by class", "class")];
  const order = el("select", { id: "order", value: page.params.order ?? "" }, ...orders);

  /**
   * @param {Frame[]} frames
   * @param {Frame} [wanted] a frame that the filter must not hide
   */
  function arrange(frames, wanted) {
    const nameOf = (/** @type {Frame} */ frame) => ui.nameOf(frame.predicted ?? "");
    const sorted = frames.toSorted((a, b) => ui.alphabetical(nameOf(a), nameOf(b)));
    const groups = Map.groupBy(sorted, (frame) => frame.predicted ?? "");
    const only = wanted ? undefined : groups.get(page.params.only);
    filter.replaceChildren(
      new Option("all classes", ""),
      ...[...groups].map(([label, x]) => new Option(`${ui.nameOf(label)} (${x.length})`, label)),
    );
    filter.value = only ? page.params.only : "";
    page.remember({ only: filter.value });
    return only ?? (order.value ? sorted : frames);
  }

  const nothing = ui.empty(
    "No frame waits for a label",
    "More appear here once the camera has seen something new.",
  );
  const desk = new Desk(page, "review", nothing, arrange);
  filter.onchange = order.onchange = () => {
    page.remember({ only: filter.value, order: order.value });
    desk.layOut();
  };

  const trouble = el("div", { className: "stack trouble" });
  const effects = el("div", { id: "effects", className: "stack", role: "status" });
  const figures = el("div", { id: "figures" });
  const panels = el(
    "div",
    { className: "stack" },
    ui.panel("What labels changed", effects),
    ui.panel("The camera now", figures),
  );
  const keys = keysPanel([
    ["Confirm", "Enter"],
    ["Confirm all shown", "Shift Enter"],
    ["Correct", "A–Z"],
    ["Skip", "Delete"],
  ]);
  const fields = [ui.field("Show", filter), ui.field("Order", order), desk.sizeField];
  desk.content.prepend(el("div", { className: "choices" }, ...fields));
  const aside = el("aside", { className: "stack" }, panels, keys);
  page.root.append(trouble, el("div", { className: "columns" }, desk.node, aside));

  const refresh = page.watch(
    () => Promise.all([getCamera(stream), ui.get("fleet/effects", { stream })]),
    ([camera, events]) => {
      desk.sheet.noteCamera(camera);
      ui.fill(trouble, ...troubleOf(camera));
      ui.fill(effects, ...effectsOf(camera, events));
      ui.fill(figures, figuresOf(camera));
    },
    { into: panels, quiet: true },
  );
  desk.onSaved(refresh);
  desk.start();
}
