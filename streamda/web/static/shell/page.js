// What an open view is given: its element, its address, and a way to stay current.

import { failed, waiting } from "./components.js";
import { messageOf, notify } from "./notices.js";
import { encodeQuery } from "./requests.js";

/** @import { Query } from "./requests.js" */

const AFTER_RELEASE_MS = 100; // a tap's click follows the release a little later

/** Settles once no pointer is down. A redraw between press and release would swallow the click. */
let released = Promise.resolve();

addEventListener(
  "pointerdown",
  ({ button, target }) => {
    // A native menu keeps the release to itself.
    if (button !== 0 || target instanceof HTMLSelectElement) return;
    released = new Promise((resolve) => {
      for (const type of ["pointerup", "pointercancel", "keydown"]) {
        addEventListener(type, () => setTimeout(resolve, AFTER_RELEASE_MS), {
          capture: true,
          once: true,
        });
      }
    });
  },
  { capture: true },
);

export class Page {
  /**
   * @param {HTMLElement} root the element that the view fills
   * @param {Record<string, string>} params the address's parameters
   * @param {AbortSignal} signal aborts when the user leaves the view
   */
  constructor(root, params, signal) {
    this.root = root;
    this.params = params;
    this.signal = signal;
  }

  /**
   * Writes parameters into the address, so that a reload keeps them. An empty value removes one.
   * @param {Query} changes
   */
  remember(changes) {
    if (this.signal.aborted) return;
    for (const [key, value] of Object.entries(changes)) {
      if ((value ?? "") === "") delete this.params[key];
      else this.params[key] = String(value);
    }
    history.replaceState(history.state, "", `#${encodeQuery(this.params)}`);
  }

  /**
   * Loads data now and then, and shows it whenever it has changed. Until the first answer, a
   * waiting or a failed state stands in for `into`. After that, a failure is a notice.
   * @template Data
   * @param {() => Promise<Data>} load
   * @param {(data: Data) => void} show
   * @param {object} [options]
   * @param {number} [options.every] in milliseconds; with 0 it loads once
   * @param {HTMLElement} [options.into]
   * @param {boolean} [options.quiet] for a side panel: nothing stands in for it
   * @returns {() => Promise<void>} loads again at once
   */
  watch(load, show, { every = 5000, into = this.root, quiet = false } = {}) {
    const { signal } = this;
    const topic = `view ${Math.random()}`;
    /** @type {HTMLElement | null} */
    let standIn = quiet ? null : waiting();
    /** @type {string | null} */
    let shown = null;
    /** @type {Promise<void> | null} */
    let queued = null;
    let running = Promise.resolve();
    let timer = 0;

    async function update() {
      try {
        const data = await load();
        await released;
        if (signal.aborted) return;
        standIn?.remove();
        standIn = null;
        into.hidden = false;
        notify(topic, null);
        const json = JSON.stringify(data);
        if (json !== shown) show(data);
        shown = json;
      } catch (error) {
        await released;
        if (signal.aborted) return;
        const isShown = quiet && document.querySelector(".message.failed");
        if (!standIn) return notify(topic, isShown ? null : messageOf(error));
        const next = failed(error, refresh);
        if (next.textContent === standIn.textContent) return;
        standIn.replaceWith(next);
        standIn = next;
      }
    }

    // One request runs and one may wait, so none pile up behind a daemon that is away.
    function refresh() {
      return (queued ??= running =
        running.then(async () => {
          queued = null;
          clearTimeout(timer);
          if (!signal.aborted) await update();
          if (every && !signal.aborted) timer = setTimeout(refreshIfVisible, every);
        }));
    }

    const refreshIfVisible = () => document.hidden || refresh();

    into.hidden = true;
    queueMicrotask(() => standIn && into.before(standIn)); // by then the view has placed `into`
    if (every) document.addEventListener("visibilitychange", refreshIfVisible, { signal });
    signal.addEventListener("abort", () => notify(topic, null));
    refresh();
    return refresh;
  }
}
