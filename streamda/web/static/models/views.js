// The view of a source's model: train the next one, read the verdict, roll it out, and go back.

import { sourceMenu } from "../classes/editing.js";
import {
  addView,
  ask,
  badge,
  button,
  count,
  el,
  empty,
  facts,
  fill,
  get,
  heading,
  moment,
  name,
  nameOf,
  operatorHint,
  panel,
  post,
  sentence,
  table,
  withCode,
} from "../shell/index.js";
import { jobPanel } from "./job.js";

/**
 * @typedef {object} Next
 * @property {string} fingerprint
 * @property {number} time
 * @property {Judgement} judgement
 */

/**
 * @typedef {object} Judgement
 * @property {"better" | "not better" | "unproven"} verdict
 * @property {string} reason
 * @property {Record<string, {rows: number, old: number, new: number}>} scores
 */

/**
 * @typedef {object} State
 * @property {string[]} sources
 * @property {string | null} source
 * @property {string} role of the key that the page uses
 * @property {string[]} served the fingerprints of the models in use
 * @property {number} cameras
 * @property {number} labels
 * @property {number} classes
 * @property {[string, number][]} added the classes that the model lacks, with their labels
 * @property {boolean} can_go_back
 * @property {string | null} backbone_needs why the backbone cannot be trained
 * @property {Next | null} next
 */

/** @type {Record<string, [string, string, string]>} */
const JOBS = {
  train: ["Training the next model", "The next model is trained", "The training failed"],
  roll_out: ["Rolling out", "Rolled out", "The rollout did not finish"],
  go_back: ["Going back", "Gone back", "Going back did not finish"],
};
/** @type {Record<Judgement["verdict"], "good" | "bad" | "poor">} */
const TONES = { better: "good", "not better": "bad", unproven: "poor" };

/** @param {string} fingerprint */
const short = (fingerprint) => el("code", {}, fingerprint.slice(0, 6));

/** @param {number} share */
const figure = (share) => el("td", { className: "number" }, `${(100 * share).toFixed(1)}%`);

/** @param {import("../shell/page.js").Page} page */
function open(page) {
  /** @type {State | undefined} */
  let state;
  let [running, lastJob] = [false, ""];
  const menu = el("span");
  const content = el("div", { className: "stack" });
  const jobBox = el("div");
  const job = jobPanel(JOBS, () => post("models/stop").then(refreshJob));
  job.node.tabIndex = -1;
  jobBox.append(job.node);
  const subtitle = "One model serves every camera, and each camera adapts from it.";
  page.root.append(heading("Model", subtitle, menu), jobBox, content);

  const load = () => get("models/state", { source: page.params.source });
  const refresh = page.watch(load, show, { into: content });
  const refreshJob = page.watch(() => get("models/progress"), showJob, {
    every: 700,
    into: jobBox,
  });

  /** @param {import("./job.js").Job} loaded */
  function showJob(loaded) {
    job.show(loaded);
    jobBox.style.display = job.node.hidden ? "none" : "";
    if (lastJob === `${loaded.started} ${loaded.status}`) return;
    running = loaded.status === "running";
    if (lastJob && !running) refresh();
    lastJob = `${loaded.started} ${loaded.status}`;
    if (state) show(state);
  }

  /**
   * @param {string} path
   * @param {object} order
   */
  async function start(path, order) {
    await post(path, { source: state?.source, ...order });
    await refreshJob();
  }

  /** @param {boolean} backbone */
  async function train(backbone) {
    await start("models/train", { backbone });
    job.node.focus();
  }

  /** @param {boolean} back */
  async function switchModel(back) {
    /** @type {{changes: string[], doubts: string[]}} */
    const { changes, doubts } = await post("models/check", { source: state?.source, back });
    const risky = !back && doubts.length > 0;
    const started = await ask({
      title: back ? "Go back to the previous model?" : "Roll out the next model?",
      text: el("span", {}, ...withCode([...changes, "Every camera keeps its labels."].join(" "))),
      fields: doubts.map((doubt) => el("p", { className: "error" }, ...withCode(doubt))),
      confirm: back ? "Go back" : risky ? "Roll out anyway" : "Roll out",
      danger: risky,
      action: () => start("models/rollout", { back, doubts }),
    });
    if (started) job.node.focus();
  }

  /**
   * @param {string} text
   * @param {() => unknown} action
   * @param {{className?: string, disabled?: boolean}} [props]
   */
  function control(text, action, { className = "", disabled = false } = {}) {
    disabled ||= running || state?.role !== "operator";
    return button(text, action, { className, disabled });
  }

  /** @param {State} loaded */
  function show(loaded) {
    state = loaded;
    fill(menu, sourceMenu("models", state));
    const aside = el("div", { className: "stack" }, inUse(state));
    const main = el("div", { className: "stack" }, nextModel(state), training(state));
    fill(content, operatorHint(state.role), el("div", { className: "columns" }, main, aside));
  }

  /** @param {State} state */
  function inUse({ served, cameras, classes, labels, added, can_go_back }) {
    const models = el("span", {}, ...served.flatMap((each) => [" ", short(each)]));
    const waiting = added.map(([label, n]) =>
      el("p", {}, "“", name(nameOf(label)), `” is not learned yet, and has ${count(n, "label")}.`),
    );
    return panel(
      "In use",
      facts([
        [served.length > 1 ? "Models" : "Model", models],
        ["Classes", classes.toLocaleString("en")],
        ["Cameras", cameras.toLocaleString("en")],
        ["Their labels", labels.toLocaleString("en")],
      ]),
      served.length > 1 && el("p", { className: "quiet" }, "A rollout has not reached them all."),
      ...waiting,
      can_go_back && control("Go back…", () => switchModel(true)),
    );
  }

  /** @param {State} state */
  function nextModel({ next, served }) {
    if (!next) {
      const advice = "Label about 20 pictures of each camera, so that a training can be judged.";
      return empty("There is no next model yet", advice);
    }
    const { judgement } = next;
    const rows = Object.entries(judgement.scores).map(([on, each]) => {
      const labels = el("td", { className: "number wide" }, each.rows.toLocaleString("en"));
      const title = el("th", { scope: "row" }, on);
      return el("tr", {}, title, labels, figure(each.old), figure(each.new));
    });
    /** @type {Parameters<typeof table>[0]} */
    const headings = ["Accuracy on", ["Rows", "number wide"], ["Old", "number"], ["New", "number"]];
    const isServed = served.length === 1 && served[0] === next.fingerprint;
    const verdict = badge(judgement.verdict, TONES[judgement.verdict]);
    const className = judgement.verdict === "better" ? "primary" : "";
    return panel(
      el("span", { className: "row" }, isServed ? "The last training" : "The next model", verdict),
      el("p", { className: "verdict" }, ...withCode(sentence(judgement.reason))),
      table(headings, el("tbody", {}, ...rows)),
      el(
        "div",
        { className: "quiet" },
        el("p", {}, "The scores are from before adaptation, with all classes counted alike."),
        el("p", {}, "Model ", short(next.fingerprint), `, trained ${moment(next.time)}.`),
      ),
      isServed
        ? badge("in use", "good")
        : control("Roll out…", () => switchModel(false), { className }),
    );
  }

  /** @param {State} state */
  function training({ next, cameras, backbone_needs }) {
    const quick = "Fits the classifier to all cameras and their labels, which takes seconds.";
    const slow =
      "Also trains the backbone on the cameras' pictures. It takes minutes, and gains more.";
    const className = next ? "" : "primary";
    return panel(
      "Train",
      el("p", {}, cameras ? "Nothing changes until you roll out." : "No camera has sent rows yet."),
      control("Train the next model", () => train(false), { className, disabled: !cameras }),
      el("p", { className: "quiet" }, quick),
      control("Train with the backbone", () => train(true), {
        disabled: !cameras || !!backbone_needs,
      }),
      el("p", { className: "quiet" }, ...withCode(backbone_needs ?? slow)),
    );
  }
}

addView({ name: "models", title: "Model", nav: "main", order: 70, open });
