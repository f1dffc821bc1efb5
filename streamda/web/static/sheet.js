// One camera's frames and what the operator said of each. It lasts as long as the tab.

import { get, settings } from "./api.js";
import * as outbox from "./outbox.js";

const EARLIER_SHEETS = 5; // how far back undo reaches

const KEY = `sheet for ${JSON.stringify(settings.daemons)}`;

export const isOpen = (frame) => frame.answer === null && !frame.skipped && !frame.rejected;

export class Sheet {
  frames = []; // each has ref, id, predicted, confidence, answer, skipped and rejected
  steps = []; // for undo: of each step, the frames as they were
  earlier = []; // the frames and steps of the sheets before this one
  before = null; // the camera's status before the first answer
  camera = null; // and now
  effect = null; // the last result that changed a class, or else the last

  constructor(stream) {
    const last = JSON.parse(sessionStorage.getItem(KEY));
    Object.assign(this, last?.stream === stream ? last : { stream });
  }

  get canUndo() {
    return this.steps.length > 0 || this.earlier.length > 0;
  }

  /** Frames that are still open come again. */
  async next(size) {
    // Skipping a frame that had an answer has only withdrawn that, so far.
    for (const { id, skipped } of this.frames) if (skipped) outbox.put(this.stream, id, null);
    await outbox.deliver();
    const offered = await get("review", { stream: this.stream, n: size });
    if (this.steps.length) {
      const { frames, steps } = this;
      this.earlier = [...this.earlier, { frames, steps }].slice(-EARLIER_SHEETS);
    }
    this.steps = [];
    this.frames = offered;
    for (const frame of this.frames) frame.answer = outbox.waiting(this.stream, frame.id) ?? null;
    this.save();
  }

  /** One step, which gives frames an answer each or, with null, skips them. */
  answer(frames, answerOf) {
    this.steps.push(frames.map((frame) => ({ ...frame })));
    this.#change(frames, (frame) => {
      const answer = answerOf(frame);
      return { answer, skipped: answer === null };
    });
  }

  /** Takes back the last step and returns its first frame, or turns back to the sheet before. */
  undo() {
    if (!this.steps.length) {
      Object.assign(this, this.earlier.pop());
      this.save();
      return this.frames[0];
    }
    const old = new Map(this.steps.pop().map((frame) => [frame.id, frame]));
    const frames = this.frames.filter(({ id }) => old.has(id));
    this.#change(frames, ({ id }) => old.get(id));
    return frames[0];
  }

  noteStatus(camera) {
    this.camera = camera;
    if (!this.effect && !this.canUndo) this.before = camera;
    this.before ??= camera;
    this.save();
  }

  noteDelivery({ accepted, changed, rejected }) {
    for (const frame of this.frames.filter(({ id }) => rejected.includes(id))) {
      Object.assign(frame, { answer: null, rejected: true });
    }
    if (changed || (accepted && !this.effect?.changed)) this.effect = { accepted, changed };
    this.save();
  }

  save() {
    sessionStorage.setItem(KEY, JSON.stringify(this));
  }

  #change(frames, stateOf) {
    for (const frame of frames) {
      const { answer, skipped } = stateOf(frame);
      if (skipped || answer !== frame.answer) outbox.put(this.stream, frame.id, answer);
      Object.assign(frame, { answer, skipped, rejected: false });
    }
    this.save();
    outbox.deliver();
  }
}
