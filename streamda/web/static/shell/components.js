// The parts that views are made of, so that all views look alike.

import { button } from "./actions.js";
import { el, withCode } from "./dom.js";
import { messageOf } from "./notices.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "poor" | "bad" | "paused"} Tone */

/**
 * A view's title, with a line below it and controls beside it.
 * @param {Child} title
 * @param {Child} [subtitle]
 * @param {Child[]} controls
 */
export function heading(title, subtitle, ...controls) {
  const text = [el("h1", {}, title), subtitle && el("p", { className: "quiet" }, subtitle)];
  const beside = controls.length > 0 && el("div", { className: "row" }, ...controls);
  return el("div", { className: "heading" }, el("div", {}, ...text), beside);
}

/**
 * @param {Child} title
 * @param {Child[]} children
 */
export const panel = (title, ...children) =>
  el("section", { className: "panel stack" }, title && el("h2", {}, title), ...children);

/**
 * A control with its label, and a hint below it.
 * @param {Child} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  const below = hint && el("span", { className: "quiet" }, hint);
  return el("label", { className: "field" }, el("span", {}, label), control, below);
}

/**
 * @param {Child} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = "paused") => el("span", { className: `badge ${tone}` }, text);

/**
 * Terms with their values.
 * @param {[Child, Child][]} pairs
 */
export const facts = (pairs) =>
  el("dl", {}, ...pairs.flatMap(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]));

/**
 * @param {(string | [string, string])[]} headings each a text, or a text and its CSS classes
 * @param {HTMLTableSectionElement} body
 */
export function table(headings, body) {
  const cells = headings.map((each) => {
    const [text, className] = typeof each === "string" ? [each, ""] : each;
    return el("th", { scope: "col", className }, text);
  });
  return el("table", { className: "panel" }, el("thead", {}, el("tr", {}, ...cells)), body);
}

/**
 * What a view shows while it has nothing: why, and what to do about it.
 * @param {Child} title
 * @param {Child} [text]
 * @param {Child[]} controls
 */
export function empty(title, text, ...controls) {
  const row = controls.length > 0 && el("div", { className: "row" }, ...controls);
  const lines = [el("h2", {}, title), text && el("p", {}, text), row];
  return el("div", { className: "message empty" }, ...lines);
}

/**
 * Says why an operator's buttons are disabled, unless the page's key is an operator's.
 * @param {string} role of that key
 */
export const operatorHint = (role) =>
  role !== "operator" &&
  el("p", { className: "quiet" }, `The disabled buttons need an operator's key, not a ${role}'s.`);

/** @param {Child} [text] */
export const waiting = (text = "Loading…") =>
  el("p", { className: "message waiting", role: "status" }, text);

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failed(error, retry) {
  const node = empty(
    "This could not be loaded",
    el("span", {}, ...withCode(messageOf(error))),
    button("Try again", retry),
  );
  return Object.assign(node, { className: "message failed", role: "alert" });
}
