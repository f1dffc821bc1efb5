// Answers on their way to a daemon. Each is in the browser's storage from the click until the
// daemon has it on disk, so it outlasts a reload, a closed tab and a restart of either program.

import * as ui from "../shell/index.js";
import { settings } from "./server.js";

/** @import { GivenLabel } from "./server.js" */

/**
 * @typedef {object} Entry
 * @property {string | null} answer a class, or null, which withdraws one or else skips the frame
 * @property {(string | null)[]} seen the labels that this answer is known to replace
 * @property {GivenLabel} [clash] another label, which the daemon holds in place of those
 */

/**
 * @typedef {object} Delivery
 * @property {string} stream
 * @property {string[]} rejected the ids of the answers that were not taken
 * @property {Map<string, string | null>} theirs by id, the labels that someone else gave first
 */

const RETRY_MS = 2000;
const BATCH = 200;
// Another fleet may have cameras and ids of the same names.
const PREFIX = `answer for ${settings.name} `;

/** Fires "change" when what waits has changed, and "settled" with a `Delivery`. */
export const events = new EventTarget();

/**
 * @param {string} stream
 * @param {string} id
 */
const keyOf = (stream, id) => PREFIX + JSON.stringify([stream, id]);

/**
 * The answer that waits for this frame.
 * @param {string} stream
 * @param {string} id
 * @returns {Entry | undefined}
 */
export function waiting(stream, id) {
  const stored = localStorage.getItem(keyOf(stream, id));
  if (stored === null) return undefined;
  const entry = JSON.parse(stored);
  return entry?.seen ? entry : { answer: entry, seen: [null] }; // 0.2.0 stored the bare answer
}

/**
 * @param {string} stream
 * @param {string} id
 * @param {string | null} answer
 * @param {string | null} shown the label that the user saw on the frame before answering
 */
export function put(stream, id, answer, shown) {
  const earlier = waiting(stream, id);
  // An earlier answer may have arrived although its confirmation did not.
  const known = earlier ? [...earlier.seen, earlier.answer] : [];
  // A class that is given on a card overrules the other answer that it shows, but a skip does not.
  if (earlier?.clash && answer !== null) known.push(earlier.clash.label);
  const entry = { answer, seen: [...new Set([shown, ...known])] };
  localStorage.setItem(keyOf(stream, id), JSON.stringify(entry));
}

/**
 * @param {string} stream
 * @param {string} id
 */
export function discard(stream, id) {
  localStorage.removeItem(keyOf(stream, id));
  announce();
}

export function all() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  return keys.flatMap((key) => {
    /** @type {[string, string]} */
    const [stream, id] = JSON.parse(key.slice(PREFIX.length));
    const entry = waiting(stream, id);
    return entry ? { stream, id, ...entry } : [];
  });
}

const unsent = () => all().filter(({ clash }) => !clash);

/** @type {Promise<void> | null} */
let queued = null;

/** Sends what waits. Tabs take turns, so that an old answer never overtakes its correction. */
export function deliver() {
  announce();
  return (queued ??= navigator.locks.request(PREFIX, async () => {
    queued = null;
    for (const [stream, entries] of Map.groupBy(unsent(), (entry) => entry.stream)) {
      await send(stream, entries.slice(0, BATCH));
    }
  }));
}

/**
 * @param {string} stream
 * @param {(Entry & {id: string})[]} entries
 */
async function send(stream, entries) {
  const topic = `answers for ${stream}`;
  const answers = Object.fromEntries(entries.map(({ id, answer, seen }) => [id, { answer, seen }]));
  try {
    const lost = settle(stream, entries, await ui.post("fleet/label", { stream, answers }));
    const text = `${stream} did not take ${ui.count(lost.length, "answer")}`;
    if (lost.length) ui.notifyOnce("rejected", `${text}: it no longer has the frame or the class.`);
    ui.notify(topic, null);
  } catch (error) {
    if (!(error instanceof ui.Failure && error.refused)) {
      return ui.notify(topic, ui.messageOf(error));
    }
    const giveUp = ui.button("Discard", () => {
      settle(stream, entries, { rejected: Object.keys(answers), agreed: [], clashes: [] });
      ui.notify(topic, null);
    });
    const still = `Still trying ${ui.count(entries.length, "answer")} for ${stream}.`;
    ui.notify(topic, `${ui.messageOf(error)} ${still}`, giveUp);
  }
}

/**
 * Removes the answers that were dealt with, and returns the ids of the labels that were not taken.
 * An answer that has been changed since it was sent stays, to be sent again.
 * @param {string} stream
 * @param {(Entry & {id: string})[]} sent
 * @param {{rejected: string[], agreed: string[], clashes: GivenLabel[]}} reply
 */
function settle(stream, sent, { rejected: refused, agreed, clashes }) {
  const current = sent.filter(({ id, answer }) => waiting(stream, id)?.answer === answer);
  for (const { id, answer, seen } of current) {
    const clash = clashes.find((label) => label.id === id);
    if (clash) localStorage.setItem(keyOf(stream, id), JSON.stringify({ answer, seen, clash }));
    else localStorage.removeItem(keyOf(stream, id));
  }
  const rejected = current.filter((x) => x.answer !== null && refused.includes(x.id));
  const theirs = new Map(sent.filter((x) => agreed.includes(x.id)).map((x) => [x.id, x.answer]));
  for (const { id, label } of clashes) theirs.set(id, label);
  const detail = { stream, rejected: rejected.map(({ id }) => id), theirs };
  events.dispatchEvent(new CustomEvent("settled", { detail }));
  announce();
  return detail.rejected;
}

let hasWaited = false;

function announce() {
  const { length } = all();
  hasWaited ||= length > 0;
  const saved = ui.byId("saved");
  ui.setText(saved, length ? `${length} unsaved` : hasWaited ? "All saved" : "");
  saved.title = length ? "These answers wait in this browser until the daemon has them." : "";
  saved.classList.toggle("pending", length > 0);
  events.dispatchEvent(new Event("change"));
}

addEventListener("storage", announce);
setInterval(() => unsent().length && deliver(), RETRY_MS);
