// One camera: its state, what serves it and why, its history, and an operator's controls.

import * as ui from "../shell/index.js";
import { gainFigure } from "./audit.js";
import { accuracyOf, healthOf, troubleOf } from "./figures.js";
import { historyPanels } from "./history.js";
import { pictureOf } from "./picture.js";
import { getCamera, settings } from "./server.js";

/** @import { Camera } from "./server.js" */

const { el } = ui;

const QUESTIONS = {
  rollback: {
    title: "Roll back to the previous model?",
    text:
      "The camera goes back one version and is frozen until you resume it. Labels that only the " +
      "present model has used are set aside.",
    confirm: "Roll back",
  },
  reset: {
    title: "Reset this camera?",
    text:
      "The source model answers again, and learning starts afresh. All labels are set aside, but " +
      "stay under Labels, where you can give them again.",
    confirm: "Reset",
  },
};

/** @param {Camera} camera */
function movedFrames({ name, moved }) {
  const figures = moved.map((ref, index) => {
    const caption = el("figcaption", { className: "quiet" }, index ? "Now" : "Before");
    return el("figure", {}, pictureOf(name, ref, true).node, caption);
  });
  return settings.pictures && moved.length > 0 && el("div", { className: "moved" }, ...figures);
}

/** @param {Camera} camera */
const factsOf = (camera) => [
  ui.facts([
    ["State", ui.badge(camera.state, camera.tone)],
    ["Health", healthOf(camera)],
    ["Accuracy", accuracyOf(camera)],
    ["Labels", camera.labels?.toLocaleString("en") ?? "–"],
    ["Source", ui.name(camera.source)],
    ["Daemon", camera.endpoint],
  ]),
  el("p", {}, `The ${camera.serving} model serves, in version ${camera.version}.`),
  el("p", { className: "quiet" }, ui.sentence(camera.reason)),
];

/** @param {ui.Page} page */
export function openOverview(page) {
  const stream = page.params.camera;

  /** @param {string} action */
  async function control(action) {
    try {
      ui.toast(await ui.post("fleet/control", { stream, action }));
    } finally {
      await Promise.all([refresh(), history.refresh()]);
    }
  }

  /** @param {keyof typeof QUESTIONS} action */
  const confirm = (action) =>
    ui.ask({ ...QUESTIONS[action], danger: true, action: () => control(action) });

  const freeze = ui.button("Freeze", () => control("freeze"));
  const resume = ui.button("Resume", () => control("resume"), { className: "primary" });
  const rollBack = ui.button("Roll back…", () => void confirm("rollback"));
  const reset = ui.button("Reset…", () => void confirm("reset"));
  const controls = el("div", { className: "row" }, resume, freeze, rollBack, reset);
  const trouble = el("div", { className: "stack trouble" });
  const [facts, gain] = [
    el("div", { id: "figures", className: "stack" }),
    el("div", { id: "gain" }),
  ];
  const audit = el("a", { href: ui.linkTo("audit", { camera: stream }) }, "Audit this camera");
  const aside = el(
    "aside",
    { className: "stack" },
    ui.panel("The camera now", facts, controls),
    ui.panel("Gain over the source model", gain, audit),
  );
  const main = el("div", { className: "stack" });
  page.root.append(trouble, el("div", { className: "columns overview" }, main, aside));

  const refresh = page.watch(
    () => getCamera(stream),
    (camera) => {
      ui.fill(trouble, ...troubleOf(camera), movedFrames(camera));
      ui.fill(facts, ...factsOf(camera), ui.operatorHint(camera.role));
      for (const each of [resume, freeze, rollBack, reset])
        each.disabled = camera.role !== "operator";
      ui.fill(gain, gainFigure(camera));
      const hadFocus = [freeze, resume].some((button) => button === document.activeElement);
      freeze.hidden = camera.frozen;
      resume.hidden = !camera.frozen && !camera.audit_loss;
      if (hadFocus) (freeze.hidden ? resume : freeze).focus();
    },
  );
  const history = historyPanels(page, main);
}
