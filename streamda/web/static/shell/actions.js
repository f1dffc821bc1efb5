// Buttons and forms, which do their work once however often they are pressed.

import { el, setText } from "./dom.js";
import { messageOf, notify, notifyOnce } from "./notices.js";

/** @import { Child } from "./dom.js" */

const DOUBLE_CLICK_MS = 350;
const DOUBLE_CLICK_PIXELS = 12;
const REPEATABLE = "input, select, textarea, label, [data-repeat]";

/** @type {MouseEvent | null} */
let lastClick = null;

/**
 * Browsers count the clicks of a mouse, but not all of them count taps.
 * @param {MouseEvent} click
 */
function isSecondClick(click) {
  if (click.detail !== 1 || !lastClick) return click.detail > 1;
  const distance = Math.hypot(click.clientX - lastClick.clientX, click.clientY - lastClick.clientY);
  return click.timeStamp - lastClick.timeStamp < DOUBLE_CLICK_MS && distance < DOUBLE_CLICK_PIXELS;
}

/** @param {Event} event */
function swallow(event) {
  if (event.target instanceof Element && event.target.closest(REPEATABLE)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}

// The second half of a double click would land on whatever the first half has brought up.
addEventListener(
  "click",
  (click) => {
    if (isSecondClick(click)) swallow(click);
    if (click.detail) lastClick = click; // a key's click has no count
  },
  { capture: true },
);

// So would a key that is held down.
addEventListener(
  "keydown",
  (event) => {
    if (!event.repeat) return;
    if (event.key === " ") swallow(event);
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.stopImmediatePropagation();
  },
  { capture: true },
);

/**
 * Runs an action unless the node is still busy with the last one. The node is not disabled
 * meanwhile, because it would lose the focus.
 * @param {HTMLElement} node
 * @param {() => unknown} action
 * @param {(message: string) => void} report
 */
async function runOnce(node, action, report) {
  if (node.ariaBusy) return;
  node.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    report(messageOf(error));
  } finally {
    node.ariaBusy = null;
  }
}

/**
 * A button that is busy while its action runs, and shows the action's error as a notice.
 * @param {Child} text
 * @param {() => unknown} action
 * @param {Parameters<typeof el<"button">>[1]} [props]
 */
export function button(text, action, props) {
  const node = el("button", { type: "button", ...props }, text);
  node.onclick = () => {
    notify("action", null);
    return runOnce(node, action, (message) => notifyOnce("action", message));
  };
  return node;
}

/**
 * A form that is busy while it is submitted, and shows an error below its fields.
 * @param {() => unknown} submit
 * @param {Child[]} children
 */
export function form(submit, ...children) {
  const error = el("p", { className: "error", role: "alert" });
  const node = el("form", { className: "stack" }, ...children, error);
  node.onsubmit = (event) => {
    event.preventDefault();
    setText(error, "");
    return runOnce(node, submit, (message) => setText(error, message));
  };
  return node;
}
