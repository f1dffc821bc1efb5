// Talking to `streamda review`, and saying so when that fails.

import { byId, element } from "./text.js";

/** `refused` means that a daemon said no, and not that something is away. */
class Failure extends Error {
  constructor(message, refused = false) {
    super(message);
    this.refused = refused;
  }
}

async function call(path, options) {
  let response, text;
  try {
    response = await fetch(`api/fleet/${path}`, { priority: "high", ...options });
    text = await response.text();
  } catch {
    throw new Failure("streamda review has stopped. Start it again, and open its new link.");
  }
  if (response.ok) return JSON.parse(text);
  if (response.status === 503) throw new Failure(`A daemon is away: ${text}.`);
  if (response.status === 422) throw new Failure(`The daemon refuses: ${text}.`, true);
  throw new Failure(text);
}

export const get = (path, query) => call(`${path}?${new URLSearchParams(query)}`);

export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });

export const settings = await get("settings");

const notices = new Map();

/** Show one notice on a topic, or none if there is no text. An action is a button's properties. */
export function notify(topic, text, action) {
  if ((notices.get(topic)?.text ?? "") === (text ?? "")) return;
  notices.get(topic)?.node.remove();
  notices.delete(topic);
  if (!text) return;
  const node = element("p", {}, text);
  if (action) node.append(element("button", action));
  notices.set(topic, { text, node });
  byId("notices").append(node);
}
