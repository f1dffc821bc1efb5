// One frame on the screen: its picture, its class, and what can be done with it.

import { el, name, nameOf, percent, setText } from "../shell/index.js";
import * as outbox from "./outbox.js";
import { pictureOf } from "./picture.js";

/** @import { Frame, Sheet } from "./sheet.js" */

/**
 * @typedef {object} Actions what the user can ask for, always of the current card
 * @property {(label: string) => void} give
 * @property {(typed?: string) => void} pick
 * @property {() => void} skip
 * @property {() => void} enlarge
 */

/**
 * What has become of a frame, as a word for the stylesheet and a note for the user.
 * @param {Frame} frame
 * @returns {[string, string]}
 */
function verdictOf({ stream, id, answer, predicted, confidence, given, note, skipped, rejected }) {
  const clash = outbox.waiting(stream, id)?.clash;
  const before = predicted ?? given;
  if (clash) return ["clash", `other answer: ${nameOf(clash.label)}`];
  if (rejected) return ["rejected", "not taken"];
  if (answer === null && given) return ["skipped", "withdrawn"];
  if (answer === null && skipped) return ["skipped", "skipped"];
  if (answer === null) return ["open", confidence === undefined ? "" : percent(confidence)];
  if (answer === given) return ["open", note ?? ""];
  if (before && answer !== before) return ["corrected", `✎ was ${nameOf(before)}`];
  return ["confirmed", predicted ? "✓ confirmed" : "✓ answered"];
}

/**
 * The class that a card shows. An audit's card shows none until it is answered.
 * @param {Frame} frame
 */
export const shownClass = (frame) => frame.answer ?? frame.predicted ?? frame.given ?? null;

export class Card {
  #name = el("bdi", { className: "class" });
  #note = el("span", { className: "note" });
  #buttons = el("div", { className: "actions" });
  #drawn = "";
  #sheet;
  #actions;
  #large;

  /**
   * @param {Frame} frame
   * @param {Sheet} sheet
   * @param {Actions} actions
   * @param {{large?: boolean, showCamera?: boolean}} options
   */
  constructor(frame, sheet, actions, { large = false, showCamera = false }) {
    this.frame = frame;
    this.#sheet = sheet;
    this.#actions = actions;
    this.#large = large;
    /** Whether its picture has been on the screen. */
    this.seen = false;
    this.picture = pictureOf(frame.stream, frame.ref, large);
    this.picture.node.onclick = actions.enlarge;
    this.#name.onclick = () => actions.pick();
    const camera = showCamera && el("span", { className: "camera" }, name(frame.stream));
    const props = { className: "card", tabIndex: -1, role: large ? "group" : "gridcell" };
    this.node = el("div", props, this.picture.node, this.#note, camera, this.#name, this.#buttons);
    this.update();
  }

  update() {
    const { frame, node } = this;
    const [verdict, note] = verdictOf(frame);
    const label = shownClass(frame);
    setText(this.#name, label === null ? "Which class?" : nameOf(label));
    setText(this.#note, note);
    node.ariaLabel = [this.#name.textContent, note, frame.ref].filter(Boolean).join(", ");
    node.dataset.verdict = verdict;
    node.classList.toggle("blind", label === null);
    node.classList.toggle("pending", outbox.waiting(frame.stream, frame.id) !== undefined);

    const drawn = JSON.stringify([frame, this.#sheet.classes[frame.stream]?.length]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    if (this.#buttons.contains(document.activeElement)) node.focus({ preventScroll: true });
    this.#buttons.replaceChildren(...this.#buttonsFor(label));
  }

  /** @param {string | null} label */
  #buttonsFor(label) {
    const { answer, choices, given, skipped, stream } = this.frame;
    const { give, pick, skip } = this.#actions;
    /** @type {(name: string, text: string, action: () => void) => HTMLButtonElement} */
    const button = (name, text, action) =>
      el("button", { name, tabIndex: this.#large ? 0 : -1, onclick: () => action() }, text);
    const choice = (/** @type {string} */ each) => button("choice", nameOf(each), () => give(each));

    const others = (this.#sheet.classes[stream] ?? []).filter((each) => each !== label);
    const leave = given ? (answer ? "Withdraw" : "Restore") : skipped ? "Unskip" : "Skip";
    const last = [button("other", "Other…", pick), button("skip", leave, skip)];
    if (choices) return [...choices.map(choice), ...last];
    if (given || label === null) return last;
    // The tick keeps the class that the card shows, which may be a correction.
    const confirm = button("confirm", "✓", () => give(label));
    confirm.ariaLabel = confirm.title = `Confirm ${nameOf(label)}`;
    return others.length === 1 ? [confirm, choice(others[0]), ...last] : [confirm, ...last];
  }
}
