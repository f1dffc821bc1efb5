// A camera's picture, with its regions and their states drawn on it.

import { badge, el, fill, name, urlOf } from "../shell/index.js";

/**
 * @typedef {[number, number, number, number]} Box left, top, right and bottom, as shares
 * @typedef {{since: number, before: string, after: string}} Move with the paths of two pictures
 * @typedef {object} Camera
 * @property {string} name
 * @property {string} source without any password
 * @property {{name: string, box: Box}[]} regions
 * @property {Record<string, string>} states
 * @property {[number, number]} size
 * @property {{problem: string | null, cause: string | null, since: number | null,
 *   moved: Move | null} | null} report
 * @typedef {{cameras: Camera[], has_model: boolean, missing: string | null, troubles: Record<string, string>}} Overview
 */

/** @type {Box} */
export const WHOLE_FRAME = [0, 0, 1, 1];
const HUES = [145, 20, 255, 85, 320, 200, 55, 290];

/**
 * A picture that loads itself anew for as long as it is on the page.
 * @param {string} camera
 * @param {number} every in ms
 */
export function liveFrame(camera, every) {
  const image = el("img", { alt: `What ${camera} sees`, loading: "lazy", draggable: false });
  const load = () => (image.src = urlOf("project/frame", { camera, at: Date.now() }));
  const later = () =>
    setTimeout(() => image.isConnected && (document.hidden ? later() : load()), every);
  image.addEventListener("load", later);
  image.addEventListener("error", later);
  load();
  return image;
}

/**
 * Gives a stage the shape of the camera's frames, so that boxes lie right before a picture is there.
 * @param {HTMLElement} stage
 * @param {Camera} camera
 */
export function shape(stage, { size }) {
  stage.style.setProperty("--shape", String(size[0] / size[1]));
}

/**
 * @param {HTMLElement} node
 * @param {Box} box
 */
export function place(node, [left, top, right, bottom]) {
  node.style.inset = [top, 1 - right, 1 - bottom, left].map((x) => `${100 * x}%`).join(" ");
}

/**
 * A region's state, unless the camera is in trouble and the state is therefore stale.
 * @param {Camera} camera
 * @param {string} region
 */
export function stateOf(camera, region) {
  const isKnown = !camera.report?.problem && Object.hasOwn(camera.states, region);
  return isKnown ? camera.states[region] : null;
}

/** @type {Map<string, number>} */
const hues = new Map();

/**
 * Writes a region's name and state into its box. Each state keeps one colour.
 * @param {HTMLElement} node
 * @param {string | null} region
 * @param {string | null} state
 */
export function caption(node, region, state) {
  const label = state === "unsure" ? null : state;
  if (label && !hues.has(label)) hues.set(label, HUES[hues.size % HUES.length]);
  node.style.setProperty("--ink", label ? `oklch(0.82 0.16 ${hues.get(label)})` : "white");
  const tag = node.querySelector(".tag") ?? node.appendChild(el("span", { className: "tag" }));
  fill(tag, region && name(region), state && el("strong", {}, name(state)));
}

/** @param {Camera} camera */
export function statusBadge({ report }) {
  if (report?.problem) return badge(report.problem === "offline" ? "offline" : "no answers", "bad");
  if (report?.moved) return badge("moved", "bad");
  return report ? badge("online", "good") : badge("connecting");
}
