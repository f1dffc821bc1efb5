// How a camera's state and figures are shown, in every view alike.

import { ago, badge, el, moment, percent, sentence, withCode } from "../shell/index.js";

/** @import { Camera, CameraRow, Gain, HistoryEvent } from "./server.js" */

/** @param {{health: number | null}} camera */
export const healthOf = ({ health }) => health?.toFixed(2) ?? "–";

/**
 * Only the interval, since the figure itself is often 100% of two labels.
 * @param {CameraRow} camera
 */
export function accuracyOf({ accuracy_low: low, accuracy_high: high }) {
  return low === null || high === null ? "–" : `${Math.round(100 * low)}–${percent(high)}`;
}

const SIGNED = new Intl.NumberFormat("en", {
  signDisplay: "exceptZero",
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
});

/** @param {number} share */
export const points = (share) => SIGNED.format(100 * share).replace("-", "−");

/** @param {Gain} gain */
export function gainOf({ gain, gain_low: low, gain_high: high }) {
  if (gain === null || low === null || high === null) return "–";
  return `${points(gain)} points (${points(low)} to ${points(high)})`;
}

/** @param {number} time */
export const timeOf = (time) =>
  el("time", { dateTime: new Date(1000 * time).toISOString(), title: ago(time) }, moment(time));

/**
 * Since when a camera has been in its state, and what to do.
 * @param {CameraRow} camera
 */
export function adviceOf({ advice, since }) {
  const when = since ? ["Since ", timeOf(since), ". "] : [];
  return el("span", { className: "advice" }, ...when, ...withCode(advice));
}

/**
 * A camera's state with its advice, and the warnings about its daemons.
 * @param {Camera} camera
 */
export const troubleOf = (camera) => [
  camera.advice &&
    el(
      "p",
      { className: `callout ${camera.tone}` },
      badge(camera.state, camera.tone),
      adviceOf(camera),
    ),
  ...camera.warnings.map(calloutOf),
];

/** @param {string} text */
export const calloutOf = (text) =>
  el("p", { className: "callout poor" }, el("span", {}, ...withCode(sentence(text))));

/** @param {HistoryEvent} event */
export const reasonOf = ({ reason, key }) => sentence(key ? `${reason} (key ${key})` : reason);
