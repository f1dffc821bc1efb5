// Which view is shown, and keeping it current.

import { notify } from "./api.js";
import * as camera from "./camera.js";
import * as fleet from "./fleet.js";
import * as outbox from "./outbox.js";
import { byId } from "./text.js";

const REFRESH_MS = 5000;

let view = fleet;
let timer = null;
let busy = false;
let askedAgain = false;

/** One at a time, so that requests do not pile up behind a daemon that is away. */
async function refresh() {
  askedAgain = busy;
  if (busy || document.hidden) return;
  busy = true;
  clearTimeout(timer);
  try {
    notify("daemons", (await view.refresh()).join(" · "));
  } catch (error) {
    notify("daemons", error.message);
  }
  busy = false;
  timer = setTimeout(refresh, askedAgain ? 0 : REFRESH_MS);
}

function route() {
  const stream = new URLSearchParams(location.hash.slice(1)).get("camera");
  view = stream ? camera : fleet;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  byId("fleet").hidden = view !== fleet;
  byId("camera").hidden = view !== camera;
  document.title = `${stream ?? "Cameras"} · streamda review`;
  if (stream) camera.open(stream);
  refresh();
}

addEventListener("error", (event) => notify("page", `The page failed: ${event.message}`));
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", refresh);
outbox.events.addEventListener("settled", refresh);
route();
outbox.deliver();
