// A sheet of frames, and what the user has said of each. It lasts as long as the browser's tab.

import * as outbox from "./outbox.js";
import { getCamera, getLabels, settings } from "./server.js";

/** @import { Camera } from "./server.js" */

/**
 * @typedef {object} Frame
 * @property {string} stream
 * @property {string} id
 * @property {string} ref
 * @property {string | null} answer its label
 * @property {string} [predicted] the model's answer, on a review's card
 * @property {number} [confidence]
 * @property {string[]} [choices] the two likely classes, on an audit's card
 * @property {string} [given] the label that it had when the list of labels was loaded
 * @property {string} [note] about that label
 * @property {boolean} [skipped]
 * @property {boolean} [rejected]
 */

/** @typedef {{frames: Frame[], steps: Frame[][]}} Work a step holds frames as they were before it */

const EARLIER_SHEETS = 5; // how far back undo reaches

/** @param {Frame} frame */
export const isOpen = (frame) => frame.answer === null && !frame.skipped && !frame.rejected;

/** @param {Frame} frame */
export const keyOf = ({ stream, id }) => JSON.stringify([stream, id]);

/** Fires "change" when an answer or a class has changed. */
export class Sheet extends EventTarget {
  /** @type {Frame[]} */
  frames = [];
  /** @type {Frame[][]} */
  steps = [];
  /** @type {Work[]} */
  earlier = [];
  /** @type {Record<string, string[]>} the classes of each stream */
  classes = Object.create(null);
  isOperator = false; // whether the page's key may rename and merge classes
  #key;
  #edits = 0;

  /**
   * @param {string | null} name under which it is stored, or null if it is not to be
   * @param {AbortSignal} signal
   */
  constructor(name, signal) {
    super();
    this.#key = name && `sheet for ${settings.name} ${name}`;
    const { classes, ...work } = JSON.parse(sessionStorage.getItem(this.#key ?? "") ?? "{}");
    Object.assign(this, work);
    Object.assign(this.classes, classes);
    const onSettled = (/** @type {Event} */ event) =>
      this.#noteDelivery(/** @type {CustomEvent} */ (event).detail);
    outbox.events.addEventListener("settled", onSettled, { signal });
    outbox.events.addEventListener("overruled", () => this.catchUp(), { signal });
  }

  get canUndo() {
    return this.steps.length > 0 || this.earlier.length > 0;
  }

  /**
   * Replaces the frames by new ones. Those that are still open come again.
   * @param {() => Promise<Omit<Frame, "answer">[]>} load
   */
  async turn(load) {
    // A skip reaches the daemon only now, so that it can be taken back until the sheet is left.
    const skipped = this.frames.filter((frame) => frame.skipped);
    for (const { stream, id } of skipped) outbox.put(stream, id, null, null);
    await outbox.deliver();
    const offered = await load();
    for (const stream of new Set(offered.map((frame) => frame.stream))) {
      this.noteCamera(await getCamera(stream));
    }
    if (this.steps.length) {
      const { frames, steps } = this;
      this.earlier = [...this.earlier, { frames, steps }].slice(-EARLIER_SHEETS);
    }
    this.steps = [];
    this.frames = offered.map((frame) => ({ ...frame, answer: unsentOr(frame, frame.given) }));
    this.#save();
  }

  /** Takes over the labels that were changed elsewhere since the sheet was stored. */
  async catchUp() {
    const [edits, byStream] = [this.#edits, Map.groupBy(this.frames, (frame) => frame.stream)];
    await outbox.deliver();
    for (const [stream, frames] of byStream) {
      const held = new Map((await getLabels(stream)).map(({ id, label }) => [id, label]));
      if (edits !== this.#edits) return; // the list may be older than the user's last answer
      for (const frame of frames) {
        const answer = unsentOr(frame, held.get(frame.id));
        if (answer !== frame.answer) this.#keepOnUndo(stream, frame.id, answer);
        Object.assign(frame, { answer, skipped: frame.skipped && answer === null });
      }
    }
    this.#save();
  }

  /**
   * One step, which undo takes back as a whole.
   * @param {Frame[]} frames
   * @param {(frame: Frame) => {answer: string | null, skipped?: boolean}} stateOf
   */
  answer(frames, stateOf) {
    this.steps.push(frames.map((frame) => ({ ...frame })));
    this.#change(frames, stateOf);
  }

  /** Takes back the last step and returns its first frame, or turns back to the sheet before. */
  undo() {
    const step = this.steps.pop();
    if (!step) {
      Object.assign(this, this.earlier.pop());
      this.#save();
      return this.frames[0];
    }
    const old = new Map(step.map((frame) => [keyOf(frame), frame]));
    const frames = this.frames.filter((frame) => old.has(keyOf(frame)));
    this.#change(frames, (frame) => old.get(keyOf(frame)) ?? frame);
    return frames[0];
  }

  /**
   * Takes a camera's classes, and gives the classes on its frames their present names.
   * @param {Camera} camera
   */
  noteCamera({ name, classes, renamed, role }) {
    this.isOperator = role === "operator";
    this.classes[name] = classes;
    const present = (/** @type {string} */ label) =>
      classes.includes(label) ? label : (renamed[label] ?? label);
    const everyFrame = [this, ...this.earlier].flatMap((work) => [work.frames, ...work.steps]);
    for (const frame of everyFrame.flat().filter(({ stream }) => stream === name)) {
      frame.answer &&= present(frame.answer);
      frame.predicted &&= present(frame.predicted);
      frame.given &&= present(frame.given);
      frame.choices &&= [...new Set(frame.choices.map(present))];
    }
    this.#save();
  }

  /**
   * Makes undo return to an answer that someone else has given, and never withdraw it.
   * @param {string} stream
   * @param {string} id
   * @param {string | null} answer
   */
  #keepOnUndo(stream, id, answer) {
    for (const before of [this, ...this.earlier].flatMap((work) => work.steps.flat())) {
      if (before.stream === stream && before.id === id) before.answer = answer;
    }
  }

  /** @param {outbox.Delivery} delivery */
  #noteDelivery({ stream, rejected, theirs }) {
    for (const [id, label] of theirs) this.#keepOnUndo(stream, id, label);
    for (const frame of this.frames.filter((x) => x.stream === stream && rejected.includes(x.id))) {
      Object.assign(frame, { answer: frame.given ?? null, rejected: true });
    }
    this.#save();
  }

  /**
   * @param {Frame[]} frames
   * @param {(frame: Frame) => {answer: string | null, skipped?: boolean}} stateOf
   */
  #change(frames, stateOf) {
    this.#edits += 1;
    for (const frame of frames) {
      const { answer, skipped } = stateOf(frame);
      // A label that is set aside comes into use again when it is given again.
      if (answer !== null || frame.answer !== null) {
        outbox.put(frame.stream, frame.id, answer, frame.answer);
      }
      Object.assign(frame, { answer, skipped, rejected: false });
    }
    this.#save();
    outbox.deliver();
  }

  #save() {
    const { frames, steps, earlier, classes } = this;
    if (this.#key) store(this.#key, JSON.stringify({ frames, steps, earlier, classes }));
    this.dispatchEvent(new Event("change"));
  }
}

/**
 * The answer that waits in the outbox, or else the daemon's.
 * @param {{stream: string, id: string}} frame
 * @param {string | undefined} held
 */
function unsentOr({ stream, id }, held) {
  const entry = outbox.waiting(stream, id);
  return entry ? entry.answer : (held ?? null);
}

/**
 * When the storage is full, the other sheets give way. Their answers are not kept in them alone.
 * @param {string} key
 * @param {string} value
 */
function store(key, value) {
  try {
    sessionStorage.setItem(key, value);
  } catch {
    for (const other of Object.keys(sessionStorage)) {
      if (other.startsWith("sheet for ")) sessionStorage.removeItem(other);
    }
    sessionStorage.setItem(key, value);
  }
}
