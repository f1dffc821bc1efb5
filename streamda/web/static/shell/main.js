// Starts the page: loads the views of each part that the server has, and opens one of them.

import { failed } from "./components.js";
import { byId, fill, stylesheetsLoaded } from "./dom.js";
import { messageOf, notifyOnce } from "./notices.js";
import { get } from "./requests.js";
import { startRouting } from "./router.js";

addEventListener("error", ({ message }) => notifyOnce("page", `The page failed: ${message}`));
addEventListener("unhandledrejection", ({ reason }) => notifyOnce("page", messageOf(reason)));

async function start() {
  /** @type {string[]} */
  const parts = await get("parts");
  await Promise.all(parts.map((part) => import(`../${part}/views.js`)));
  await stylesheetsLoaded();
  startRouting();
}

start().catch((error) =>
  fill(
    byId("view"),
    failed(error, () => location.reload()),
  ),
);
