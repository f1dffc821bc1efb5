// Answers on their way to a daemon. Each is in the browser's storage from the click until the
// daemon has it on disk, so it outlasts a reload, a closed tab and a restart of either program.

import { notify, post, settings } from "./api.js";
import { byId, count, setText } from "./text.js";

const RETRY_MS = 2000;
const BATCH = 500;
// Another fleet may have cameras and ids of the same names.
const PREFIX = `answer for ${JSON.stringify(settings.daemons)} `;

/** Fires "change" when what waits has changed, and "settled" with a daemon's result. */
export const events = new EventTarget();

const keyOf = (stream, id) => PREFIX + JSON.stringify([stream, id]);

/** An answer is a class, or null, which withdraws one or else skips the frame. */
export function put(stream, id, answer) {
  localStorage.setItem(keyOf(stream, id), JSON.stringify(answer));
}

/** The answer that waits for this frame, or undefined. */
export function waiting(stream, id) {
  const stored = localStorage.getItem(keyOf(stream, id));
  return stored === null ? undefined : JSON.parse(stored);
}

function all() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  return keys.map((key) => JSON.parse(key.slice(PREFIX.length)));
}

let queued = null;

/** Tabs take turns, so that an old answer never overtakes its correction. */
export function deliver() {
  showCount();
  queued ??= navigator.locks.request(PREFIX, async () => {
    queued = null;
    for (const [stream, frames] of Map.groupBy(all(), ([stream]) => stream)) {
      await send(stream, frames.slice(0, BATCH).map(([, id]) => id));
    }
  });
  return queued;
}

async function send(stream, ids) {
  const answers = new Map(ids.map((id) => [id, waiting(stream, id)]));
  try {
    settle(stream, answers, await post("label", { stream, answers: Object.fromEntries(answers) }));
  } catch (error) {
    if (!error.refused) return notify("daemons", error.message);
    const text = `${error.message} Still trying ${count(answers.size, "answer")} for ${stream}.`;
    const discard = () => settle(stream, answers, { rejected: ids });
    notify(`answers ${stream}`, text, { textContent: "Discard", onclick: discard });
  }
}

/** An answer that has been changed since it was sent stays, to be sent again. */
function settle(stream, answers, result) {
  for (const [id, answer] of answers) {
    if (waiting(stream, id) === answer) localStorage.removeItem(keyOf(stream, id));
  }
  notify(`answers ${stream}`, null);
  const rejected = result.rejected.filter((id) => answers.get(id) !== null);
  if ("accepted" in result && rejected.length) {
    const text = `${stream} did not take ${count(rejected.length, "answer")}`;
    const dismiss = { textContent: "Dismiss", onclick: () => notify("rejected", null) };
    notify("rejected", `${text}: it no longer knows the frame or the class.`, dismiss);
  }
  events.dispatchEvent(new CustomEvent("settled", { detail: { ...result, stream, rejected } }));
  showCount();
}

function showCount() {
  const n = all().length;
  const text = n ? `${count(n, "answer")} waiting in this browser` : "All answers saved";
  setText(byId("saved"), text);
  byId("saved").classList.toggle("waiting", n > 0);
  events.dispatchEvent(new Event("change"));
}

addEventListener("storage", showCount);
setInterval(() => all().length && deliver(), RETRY_MS);
