// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { form } from "./actions.js";
import { field } from "./components.js";
import { el } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * Shows a dialog, which Escape or a click beside it closes, and which is removed once closed.
 * @param {string} label for screen readers
 * @param {string} className
 * @param {Child[]} children
 */
export function openDialog(label, className, ...children) {
  const dialog = el("dialog", { ariaLabel: label, className }, el("div", {}, ...children));
  let pressedBeside = false; // selecting text may also end beside the dialog
  dialog.addEventListener("pointerdown", ({ target }) => (pressedBeside = target === dialog));
  dialog.addEventListener("click", () => pressedBeside && dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} [text]
 * @property {Child[]} [fields]
 * @property {string} [confirm] the text of the button that says yes
 * @property {boolean} [danger] whether the focus starts on Cancel
 * @property {() => unknown} [action] if it throws, the dialog stays open and shows why
 */

/**
 * Asks before an action, and tells whether the action was done.
 * @param {Question} question
 * @returns {Promise<boolean>}
 */
export function ask({ title, text, fields = [], confirm = "OK", danger = false, action }) {
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const yes = el("button", { type: "submit", className: danger ? "danger" : "primary" }, confirm);
  if (!fields.length) (danger ? cancel : yes).autofocus = true;
  let done = Promise.resolve(false);
  async function submit() {
    const running = Promise.resolve().then(action);
    done = running.then(() => true).catch(() => false);
    await running;
    dialog.close();
  }
  const buttons = el("div", { className: "row buttons" }, cancel, yes);
  const content = [el("h2", {}, title), text && el("p", {}, text), ...fields, buttons];
  const dialog = openDialog(title, "question", form(submit, ...content));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(done)));
}

/**
 * Asks for one line of text, and returns it without outer spaces, or null if the user cancels.
 * @param {Omit<Question, "fields" | "action"> &
 *   {label: string, value?: string, action?: (text: string) => unknown}} question
 */
export async function askText({ label, value = "", action, ...question }) {
  const input = el("input", { value, required: true, pattern: ".*\\S.*", autocomplete: "off" });
  const fields = [field(label, input)];
  const answered = ask({ ...question, fields, action: () => action?.(input.value.trim()) });
  input.select();
  return (await answered) ? input.value.trim() : null;
}
