// What a review and an audit share: a sheet of cards, the bar below it, and the way to the next.

import * as ui from "../shell/index.js";
import { Grid } from "./grid.js";
import * as outbox from "./outbox.js";
import { settings } from "./server.js";
import { isOpen, Sheet } from "./sheet.js";

/** @import { Frame } from "./sheet.js" */

const { el } = ui;

const SIZES = [...new Set([20, 50, 100, 200, settings.sheet_size])].sort((a, b) => a - b);

/** @param {[string, string][]} keys each action with its keys, which spaces separate */
export function keysPanel(keys) {
  /** @type {[string, string][]} */
  const all = [...keys, ["Move", "← ↑ ↓ →"], ["Enlarge", "Space"], ["Undo", "Ctrl Z"]];
  const drawn = (/** @type {string} */ text) =>
    el("span", { className: "keys" }, ...text.split(" ").map((key) => el("kbd", {}, key)));
  const panel = ui.panel("Keys", ui.facts(all.map(([action, text]) => [action, drawn(text)])));
  panel.classList.add("wide");
  return panel;
}

export class Desk {
  #page;
  #kind;
  #arrange;
  #nothing;
  /** @type {Promise<void> | null} */
  #loading = null;
  #progress = el("progress", { ariaLabel: "Frames done" });
  #counts = el("span", { id: "counts", role: "status" });
  #undo = ui.button("Undo", () => this.grid.undo(), { id: "undo" });
  #next = ui.button("Next sheet", () => this.#turn(), { id: "next" });
  #confirm = ui.button("", () => this.grid.confirmSeen(), { id: "confirm", className: "primary" });
  #size = el("select", {}, ...SIZES.map((size) => new Option(String(size))));
  sizeField = ui.field("Frames", this.#size);

  /**
   * @param {ui.Page} page
   * @param {"review" | "audit"} kind
   * @param {HTMLElement} nothing what is shown when no frame waits
   * @param {(frames: Frame[], wanted?: Frame) => Frame[]} arrange filters and sorts the frames
   */
  constructor(page, kind, nothing, arrange = (frames) => frames) {
    this.#page = page;
    this.#kind = kind;
    this.#arrange = arrange;
    this.#nothing = nothing;
    this.sheet = new Sheet(`${kind} ${page.params.camera ?? ""}`, page.signal);
    this.grid = new Grid(this.sheet, page.signal, !page.params.camera);
    this.#size.value = page.params.n ?? "";
    this.#size.value ||= String(settings.sheet_size);
    this.#size.onchange = () => {
      page.remember({ n: this.#size.value });
      this.#next.click();
    };
    const buttons = [this.#undo, this.#next, this.#confirm];
    const bar = el("footer", { className: "desk-bar" }, this.#progress, this.#counts, ...buttons);
    this.content = el("div", { className: "stack" }, this.grid.node, nothing, bar);
    this.node = el("div", { className: "stack" }, this.content);
    this.grid.addEventListener("change", () => this.#showProgress());
    this.grid.addEventListener("finish", () => this.#next.focus());
    this.grid.addEventListener("reveal", (event) =>
      this.layOut(/** @type {CustomEvent} */ (event).detail),
    );
  }

  /** Shows the stored sheet at once, even while the daemon is away, or else asks for one. */
  start() {
    this.sheet.catchUp().catch(() => {}); // the view's other requests report the failure
    const firstFrames = async () => {
      if (!this.sheet.frames.length) await this.#loadFrames();
      return this.sheet.frames.map((frame) => frame.id);
    };
    const show = () => {
      if (this.grid.cards.length) return;
      this.layOut();
      this.#offerKeyboard();
    };
    this.#page.watch(firstFrames, show, { into: this.content });
  }

  /** @param {Frame} [current] */
  layOut(current) {
    this.#nothing.hidden = this.sheet.frames.length > 0;
    this.grid.show(this.#arrange(this.sheet.frames, current), current);
  }

  /**
   * Calls back whenever answers have reached the daemon.
   * @param {() => unknown} callback
   */
  onSaved(callback) {
    outbox.events.addEventListener("settled", callback, { signal: this.#page.signal });
  }

  /** The first card takes the keyboard, unless the user has put it somewhere else meanwhile. */
  #offerKeyboard() {
    if (!document.activeElement?.matches("body, main, .tabs a")) return;
    this.grid.cards.find((card) => card.node.tabIndex === 0)?.node.focus({ preventScroll: true });
  }

  #loadFrames() {
    const query = { stream: this.#page.params.camera, n: this.#size.value };
    return (this.#loading ??= this.sheet
      .turn(() => ui.get(`fleet/${this.#kind}`, query))
      .finally(() => (this.#loading = null)));
  }

  async #turn() {
    this.grid.node.inert = true; // an answer now would go to a sheet that is being left
    try {
      await this.#loadFrames();
    } finally {
      this.grid.node.inert = false;
    }
    if (this.#page.signal.aborted) return;
    this.layOut();
    scrollTo(0, 0);
    this.grid.focus();
  }

  #showProgress() {
    const { frames, canUndo } = this.sheet;
    const open = frames.filter(isOpen).length;
    const seen = this.grid.confirmable.length;
    Object.assign(this.#progress, { max: frames.length || 1, value: frames.length - open });
    ui.setText(
      this.#counts,
      frames.length ? `${frames.length - open} of ${frames.length} done` : "",
    );
    ui.setText(this.#confirm, `Confirm ${seen} shown`);
    this.#confirm.hidden = this.#kind === "audit";
    this.#confirm.disabled = seen === 0;
    this.#next.classList.toggle("primary", open === 0 && frames.length > 0);
    this.#undo.disabled = !canUndo;
  }
}
