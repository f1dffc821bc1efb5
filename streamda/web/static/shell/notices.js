// Messages that belong to the whole page: notices that stay, and toasts that pass.

import { byId, el, setText, withCode } from "./dom.js";
import { sentence } from "./text.js";

const TOAST_MS = 6000;

/** @type {Map<string, {text: string, node: HTMLElement}>} */
const notices = new Map();

/** @param {unknown} error */
export const messageOf = (error) =>
  sentence(error instanceof Error ? error.message : String(error));

/**
 * Shows one notice on a topic, or removes it if there is no text.
 * @param {string} topic
 * @param {string | null} text
 * @param {HTMLElement} [control] a button beside the text
 */
export function notify(topic, text, control) {
  if ((notices.get(topic)?.text ?? "") === (text ?? "")) return;
  notices.get(topic)?.node.remove();
  notices.delete(topic);
  if (text) {
    notices.set(topic, { text, node: el("p", {}, el("span", {}, ...withCode(text)), control) });
  }
  // Several requests often fail for one reason, which is said once.
  const distinct = new Map([...notices.values()].map((each) => [each.text, each.node]));
  byId("notices").replaceChildren(...distinct.values());
}

/**
 * Shows a notice until the user dismisses it.
 * @param {string} topic
 * @param {string} text
 */
export function notifyOnce(topic, text) {
  notify(topic, text, el("button", { onclick: () => notify(topic, null) }, "Dismiss"));
}

let toastTimer = 0;

/**
 * Says for a few seconds what has been done.
 * @param {string} text
 */
export function toast(text) {
  setText(byId("toast"), sentence(text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setText(byId("toast"), ""), TOAST_MS);
}
