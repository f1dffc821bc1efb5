// Training the first model, with its progress.

import { button, el, fill, get, hasView, linkTo, panel, post, sentence } from "../shell/index.js";
import { nextStep } from "./advice.js";

/** @import { Page } from "../shell/index.js" */
/**
 * @typedef {object} Training
 * @property {import("../models/job.js").Job} job
 * @property {boolean} has_model
 * @property {string | null} network_needs the command that installs what a network needs
 */

const QUICK =
  "Takes seconds and no download. It compares outlines and colours, which suits fixed cameras. A few groups of each class are enough to begin.";
const NETWORK =
  "Often more accurate, above all if a class varies in its looks. It downloads two pretrained networks once (130 MB), and takes a few minutes.";

/** @param {Page} page */
export function trainingPanel(page) {
  const content = el("div", { className: "stack training" });
  const quiet = (/** @type {(string | Node)[]} */ ...parts) =>
    el("p", { className: "quiet" }, ...parts);
  let hasTrained = false;

  /** @param {boolean} network */
  async function train(network) {
    await post("project/train", { network });
    hasTrained = true;
    await refresh();
  }

  /** @param {Training} training */
  function parts({ job: { status, step, done, total, error }, has_model, network_needs }) {
    if (status === "running") {
      hasTrained = true;
      const bar = el("progress", {
        ariaLabel: "Training",
        ...(total ? { max: total, value: done } : {}),
      });
      const stop = button("Stop", () => post("project/stop").then(refresh));
      return [
        el(
          "p",
          { role: "status" },
          step.startsWith("Reading") ? "Reading pictures" : step || "Starting",
        ),
        bar,
        stop,
      ];
    }
    if (has_model) {
      const models =
        hasView("models") &&
        el("a", { className: "button", href: linkTo("models") }, "Train the next model");
      return [
        el(
          "p",
          { role: "status" },
          hasTrained ? "The model is trained, and goes live now." : "The model is live.",
        ),
        hasTrained && nextStep("See live answers", linkTo("cameras")),
        quiet(
          "Names that you give now help their camera at once. A new class is answered once the next model is rolled out.",
        ),
        models,
      ];
    }
    return [
      error &&
        el("p", { className: "error", role: "alert" }, sentence(`The training failed: ${error}`)),
      button("Train", () => train(false), { className: "primary" }),
      quiet(QUICK),
      button("Train a neural network", () => train(true), { disabled: Boolean(network_needs) }),
      network_needs ? quiet("This needs torch: ", el("code", {}, network_needs)) : quiet(NETWORK),
    ];
  }

  const refresh = page.watch(
    () => get("project/training"),
    (training) => fill(content, ...parts(training)),
    { every: 1000, into: content },
  );
  return panel("Model", content);
}
