// A grid of cards, worked by keys or clicks. No frame gets a label before its picture was shown.

import * as ui from "../shell/index.js";
import { Card, shownClass } from "./card.js";
import { chooseClass } from "./choosing.js";
import { calloutOf } from "./figures.js";
import * as outbox from "./outbox.js";
import { whyMissing } from "./picture.js";
import { settings } from "./server.js";
import { isOpen, keyOf } from "./sheet.js";

/** @import { Actions } from "./card.js" */
/** @import { Frame, Sheet } from "./sheet.js" */
/** @typedef {{dialog: HTMLDialogElement, slot: HTMLElement, card?: Card}} Viewer */

const { el } = ui;

const GLANCE_MS = 400; // A key that comes sooner after new cards was meant for what they replaced.
const UNCOVERED = "-48px 0px -56px 0px"; // the screen without the bars above and below
const NO_PICTURES = "Frames are shown by their refs. To see them, start with `--pictures FOLDER`.";

/** Fires "change" when the cards have changed, and "finish" when the last one is answered. */
export class Grid extends EventTarget {
  /** @type {Card[]} */
  cards = [];
  #current = 0;
  #shownAt = 0;
  #byPointer = false; // whether the last input was a click, and not a key
  /** @type {Viewer | null} */
  #viewer = null;
  /** @type {Set<Element>} */
  #onScreen = new Set();
  #row = el("div", { id: "cards", role: "row" });
  #cause = el("div", { id: "no-pictures", hidden: true });
  #grid = el("div", { role: "grid", ariaLabel: "Frames" }, this.#row);
  node = el("div", { className: "stack" }, this.#cause, this.#grid);
  #sheet;
  #showCamera;

  #observer = new IntersectionObserver(
    (entries) => {
      for (const { target, intersectionRatio } of entries) {
        if (intersectionRatio >= 0.6) this.#onScreen.add(target);
        else this.#onScreen.delete(target);
      }
      this.#noteSeen();
    },
    { rootMargin: UNCOVERED, threshold: 0.6 },
  );

  /** @type {Actions} */
  #actions = {
    give: (label) => this.#answer({ answer: label }),
    pick: async (typed = "") => {
      const { frame } = this.#card;
      const answer = await chooseClass(frame, this.#sheet, typed);
      if (answer !== null && frame === this.#card?.frame) this.#answer({ answer });
    },
    skip: () => {
      const { answer, given, skipped } = this.#card.frame;
      if (given) this.#answer({ answer: answer ? null : given });
      else this.#answer({ answer: null, skipped: !skipped });
    },
    enlarge: () => (this.#viewer ? this.#closeViewer() : this.#enlarge()),
  };

  /**
   * @param {Sheet} sheet
   * @param {AbortSignal} signal
   */
  constructor(sheet, signal, showCamera = false) {
    super();
    this.#sheet = sheet;
    this.#showCamera = showCamera;
    this.node.addEventListener("picture", () => this.#noteSeen());
    sheet.addEventListener("change", () => this.#update());
    outbox.events.addEventListener("change", () => this.#update(), { signal });
    addEventListener("pointerdown", () => (this.#byPointer = true), { signal });
    addEventListener("keydown", (event) => this.#onKey(event), { signal });
    signal.addEventListener("abort", () => this.#observer.disconnect());
  }

  get #card() {
    return this.cards[this.#current];
  }

  /** The open frames whose pictures have been on the screen. */
  get confirmable() {
    const seen = this.cards.filter((card) => card.seen).map((card) => card.frame);
    return seen.filter((frame) => isOpen(frame) && frame.predicted);
  }

  /**
   * Shows these frames. The cards of those that were shown already stay as they are.
   * @param {Frame[]} frames
   * @param {Frame} [current] by default, the first open one
   */
  show(frames, current = frames.find(isOpen)) {
    const kept = new Map(this.cards.map((card) => [card.frame, card]));
    this.cards = frames.map((frame) => kept.get(frame) ?? this.#newCard(frame));
    if (frames.some((frame) => !kept.has(frame))) this.#shownAt = performance.now();
    const wasInside = this.node.contains(document.activeElement);
    this.#row.replaceChildren(...this.cards.map((card) => card.node));
    this.#onScreen.clear();
    this.#observer.disconnect();
    for (const card of this.cards) this.#observer.observe(card.picture.node);
    this.#cause.hidden = true;
    this.#cause.replaceChildren();
    if (!settings.pictures && frames.length) this.#explain(NO_PICTURES);
    this.#grid.hidden = !frames.length;
    this.#select(current ? frames.indexOf(current) : 0);
    if (!frames.length) this.#closeViewer();
    else if (wasInside || this.#viewer) this.focus();
    this.#update();
  }

  /** Brings the current card into view, and gives it the keyboard. */
  focus() {
    if (!this.#card) return;
    this.#card.node.scrollIntoView({ block: "nearest" });
    if (this.#viewer) this.#enlarge();
    else this.#card.node.focus({ preventScroll: true });
  }

  confirmSeen() {
    if (!this.confirmable.length || this.#isTooSoon()) return;
    this.#sheet.answer(this.confirmable, (frame) => ({ answer: frame.predicted ?? null }));
    this.#shownAt = performance.now(); // further cards are about to scroll into view
    this.#advance();
  }

  undo() {
    if (!this.#sheet.canUndo) return;
    const frame = this.#sheet.undo();
    const index = this.cards.findIndex((card) => keyOf(card.frame) === keyOf(frame));
    if (this.cards[index]?.frame === frame) this.#select(index);
    else this.dispatchEvent(new CustomEvent("reveal", { detail: frame }));
    this.focus();
  }

  /** @param {Frame} frame */
  #newCard(frame) {
    const card = new Card(frame, this.#sheet, this.#actions, { showCamera: this.#showCamera });
    const select = () => this.#select(this.cards.indexOf(card));
    card.node.addEventListener("click", select, { capture: true });
    return card;
  }

  #update() {
    for (const card of this.cards) card.update();
    this.#viewer?.card?.update();
    this.dispatchEvent(new Event("change"));
  }

  #noteSeen() {
    for (const card of this.cards) {
      card.seen ||= card.picture.state === "shown" && this.#onScreen.has(card.picture.node);
    }
    const missing = this.cards.find((card) => card.picture.state === "missing")?.frame;
    if (missing && !this.#cause.children.length) {
      this.#cause.append(el("span")); // so that the server is asked once
      whyMissing(missing.stream, missing.ref).then((cause) => cause && this.#explain(cause));
    }
    this.dispatchEvent(new Event("change"));
  }

  /** @param {string} cause */
  #explain(cause) {
    this.#cause.replaceChildren(calloutOf(cause));
    this.#cause.hidden = false;
  }

  /** @param {number} index */
  #select(index) {
    this.#current = Math.max(0, Math.min(index, this.cards.length - 1));
    for (const card of this.cards) card.node.tabIndex = card === this.#card ? 0 : -1;
  }

  /** @param {number} index */
  #moveTo(index) {
    this.#select(index);
    this.focus();
  }

  #isTooSoon = () => performance.now() - this.#shownAt < GLANCE_MS;

  /** @param {{answer: string | null, skipped?: boolean}} state */
  #answer(state) {
    const { picture } = this.#viewer?.card ?? this.#card;
    if (state.answer !== null && picture.state === "loading") {
      return ui.toast("Its picture has not loaded yet");
    }
    const { frame } = this.#card;
    this.#sheet.answer([frame], () => state);
    // The sheet must not scroll under the pointer.
    const stays = (this.#byPointer && !this.#viewer) || frame.given || isOpen(frame);
    if (stays) (this.#viewer?.card ?? this.#card).node.focus({ preventScroll: true });
    else this.#advance();
  }

  /** Moves on to the next open frame. */
  #advance() {
    const open = [...this.cards.keys()].filter((index) => isOpen(this.cards[index].frame));
    const next = open.find((index) => index > this.#current) ?? open.at(0);
    if (next !== undefined) return this.#moveTo(next);
    this.#closeViewer();
    this.dispatchEvent(new Event("finish"));
  }

  /** Enter confirms an open card's class. It changes nothing that the user has decided. */
  #enter() {
    const { frame } = this.#card;
    const label = shownClass(frame);
    if (frame.given || label === null) this.#actions.pick();
    else if (isOpen(frame)) this.#actions.give(label);
    else this.#advance();
  }

  #enlarge() {
    const { frame } = this.#card;
    const viewer = (this.#viewer ??= this.#openViewer());
    const options = { large: true, showCamera: this.#showCamera };
    viewer.card = new Card(frame, this.#sheet, this.#actions, options);
    const place = `${this.#current + 1} of ${this.cards.length} · `;
    const caption = el("p", { className: "quiet" }, place, ui.name(frame.ref));
    viewer.slot.replaceChildren(viewer.card.node, caption);
    viewer.card.node.focus();
  }

  /** @returns {Viewer} */
  #openViewer() {
    /** @type {(text: string, ariaLabel: string, by: number) => HTMLElement} */
    const step = (text, ariaLabel, by) =>
      ui.button(text, () => this.#moveTo(this.#current + by), {
        ariaLabel,
        dataset: { repeat: "" },
      });
    const close = ui.button("Close", () => this.#closeViewer());
    const steps = [step("←", "Previous frame", -1), step("→", "Next frame", 1), close];
    const slot = el("div", { className: "enlarged" });
    const buttons = el("div", { className: "row buttons" }, ...steps);
    const dialog = ui.openDialog("Larger view", "viewer", slot, buttons);
    dialog.addEventListener("cancel", () => this.#closeViewer());
    dialog.addEventListener("close", () => this.#viewer?.dialog === dialog && this.#closeViewer());
    return { dialog, slot };
  }

  #closeViewer() {
    const dialog = this.#viewer?.dialog;
    this.#viewer = null;
    dialog?.close();
    if (dialog) this.focus();
  }

  /**
   * No letter is a command, since any may begin the name of a class.
   * @param {KeyboardEvent} event
   * @returns {(() => void) | null}
   */
  #commandFor(event) {
    const { key } = event;
    const target = /** @type {HTMLElement} */ (event.target);
    const dialog = target.closest("dialog[open]");
    if (target.matches("input, select") || (dialog && dialog !== this.#viewer?.dialog)) return null;
    if ((event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph")) {
      return key === "z" ? () => this.undo() : null;
    }
    if (!this.#card || this.node.inert) return null;
    const tracks = getComputedStyle(this.#row).gridTemplateColumns.split(" ");
    const [at, columns] = [this.#current, this.#viewer ? 1 : tracks.length];
    const place = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      ArrowUp: at >= columns ? at - columns : at,
      ArrowDown: at + columns,
      Home: 0,
      End: this.cards.length - 1,
    }[key];
    if (place !== undefined) return event.altKey ? null : () => this.#moveTo(place);
    if (key === "Enter" && event.shiftKey) return () => this.confirmSeen();
    if (target.matches("a, button, summary") && (key === "Enter" || key === " ")) return null;

    const command = {
      Enter: () => this.#enter(),
      Delete: this.#actions.skip,
      Backspace: this.#actions.skip,
      " ": this.#actions.enlarge,
    }[key];
    // A dead key begins an accented letter, which the search for a class does not need.
    const typed = key === "Dead" ? "" : [...key].length === 1 ? key : null;
    const action = command ?? (typed === null ? null : () => this.#actions.pick(typed));
    if (!action) return null;
    if (event.repeat || (command && this.#isTooSoon())) return () => {};
    return this.#isInView() ? action : () => this.focus();
  }

  /** The user may have scrolled away from the current card. */
  #isInView() {
    const { top, bottom } = this.#card.picture.node.getBoundingClientRect();
    const middle = (top + bottom) / 2;
    return this.#viewer !== null || (middle > 0 && middle < innerHeight);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    this.#byPointer = false;
    const command = this.#commandFor(event);
    if (!command) return;
    event.preventDefault();
    command();
  }
}
