// An audit of one camera or of the fleet: frames whose answer adaptation has changed, shown blind.

import * as ui from "../shell/index.js";
import { Desk, keysPanel } from "./desk.js";
import { points, troubleOf } from "./figures.js";
import { getCamera } from "./server.js";

/** @import { Gain } from "./server.js" */

const { el, svg } = ui;

const INTRODUCTION =
  "On these frames the adapted model and the source model disagree. Say what each one shows. " +
  "The cards do not tell which model said what.";

/**
 * The interval as a bar, on an axis that has zero in its middle.
 * @param {number} gain
 * @param {number} low
 * @param {number} high
 */
function intervalOf(gain, low, high) {
  const reach = 1.1 * Math.max(-low, high, 0.01);
  const x = (/** @type {number} */ share) => `${50 + (50 * share) / reach}%`;
  return svg(
    "svg",
    { class: "interval", width: "100%", height: 40, "aria-hidden": "true" },
    svg("line", { class: "zero", x1: "50%", x2: "50%", y1: 0, y2: 24 }),
    svg("line", { class: "range", x1: x(low), x2: x(high), y1: 12, y2: 12 }),
    svg("circle", { cx: x(gain), cy: 12, r: 5 }),
    svg("text", { x: 0, y: 38 }, "loss"),
    svg("text", { x: "50%", y: 38, "text-anchor": "middle" }, "0"),
    svg("text", { x: "100%", y: 38, "text-anchor": "end" }, "gain"),
  );
}

/** @param {Gain | null} figures */
export function gainFigure(figures) {
  const { gain = null, gain_low: low = null, gain_high: high = null } = figures ?? {};
  if (gain === null || low === null || high === null) {
    return el("p", {}, "It has not been measured. About twenty answers give a first figure.");
  }
  const [tone, verdict] =
    low > 0
      ? ["good", "Adapting helps."]
      : high < 0
        ? ["bad", "Adapting does harm."]
        : ["paused", "The answers so far show neither a gain nor a loss."];
  const basis = ui.count(figures?.audit_labels ?? 0, "answer");
  return el(
    "div",
    { className: `stack gain ${tone}` },
    el("p", {}, el("b", {}, points(gain)), " points of accuracy"),
    intervalOf(gain, low, high),
    el("p", {}, verdict),
    el(
      "p",
      { className: "quiet" },
      `90% interval: ${points(low)} to ${points(high)}, from ${basis}.`,
    ),
  );
}

/** @param {ui.Page} page */
export function openAudit(page) {
  const stream = page.params.camera;
  const nothing = ui.empty(
    "There is nothing to audit",
    "An audit needs unlabelled frames on which adapting has changed the source model's answer.",
  );
  const desk = new Desk(page, "audit", nothing);
  const trouble = el("div", { className: "stack trouble" });
  const gain = el("div", { id: "gain", role: "status" });
  const panel = ui.panel("Gain over the source model", gain);
  const keys = keysPanel([
    ["Answer", "A–Z"],
    ["Skip", "Delete"],
  ]);
  const introduction = el("p", { className: "quiet" }, INTRODUCTION);
  desk.content.prepend(el("div", { className: "choices" }, introduction, desk.sizeField));
  if (!stream) page.root.append(ui.heading("Audit of the fleet"));
  const aside = el("aside", { className: "stack" }, panel, keys);
  page.root.append(trouble, el("div", { className: "columns" }, desk.node, aside));

  const options = { into: panel, quiet: true };
  const refresh = stream
    ? page.watch(
        () => getCamera(stream),
        (camera) => {
          desk.sheet.noteCamera(camera);
          ui.fill(trouble, ...troubleOf(camera));
          ui.fill(gain, gainFigure(camera));
        },
        options,
      )
    : page.watch(
        async () => (await ui.get("fleet/cameras")).gain,
        (figures) => ui.fill(gain, gainFigure(figures)),
        options,
      );
  desk.onSaved(refresh);
  desk.start();
}
