// Which view is open. The address after the # says so, and therefore outlasts a reload.

import { empty } from "./components.js";
import { byId, el, name } from "./dom.js";
import { notify } from "./notices.js";
import { Page } from "./page.js";
import { encodeQuery } from "./requests.js";

/** @import { Query } from "./requests.js" */

/**
 * @typedef {object} View
 * @property {string} name its name in the address
 * @property {string} title
 * @property {"main" | "camera"} [nav] a link in the top bar, or a tab under a camera's name
 * @property {number} [order] its place among those; the first "main" view is the home
 * @property {string} [withoutCamera] the view that opens in its place if no camera is named
 * @property {(page: Page) => unknown} open
 */

const CAMERA_VIEW = "review"; // what an address opens that names only a camera

/** @type {Map<string, View>} */
const views = new Map();
let leaving = new AbortController();
/** @type {(view: View, page: Page) => unknown} */
let opener = (view, page) => view.open(page);

/**
 * Lets one part decide how every view opens, so that it can show something else in a view's place.
 * @param {typeof opener} open
 */
export function openViewsWith(open) {
  opener = open;
}

/** @param {View} view */
export function addView(view) {
  views.set(view.name, view);
}

/** @param {string} view */
export const hasView = (view) => views.has(view);

/**
 * @param {string} view
 * @param {Query} [params]
 */
export const linkTo = (view, params) => `#${encodeQuery({ view, ...params })}`;

/**
 * @param {string} view
 * @param {Query} [params]
 */
export function go(view, params) {
  if (location.hash === linkTo(view, params)) route();
  else location.hash = linkTo(view, params);
}

/** @param {View["nav"]} nav */
const viewsOf = (nav) =>
  [...views.values()]
    .filter((view) => view.nav === nav)
    .sort((a, b) => (a.order ?? 0) - (b.order ?? 0));

/**
 * @param {View["nav"]} nav
 * @param {View | undefined} current
 * @param {Query} [params]
 */
const linksOf = (nav, current, params) =>
  viewsOf(nav).map((view) => {
    const ariaCurrent = view === current ? "page" : null;
    return el("a", { href: linkTo(view.name, params), ariaCurrent }, view.title);
  });

/**
 * @param {View} view
 * @param {string} camera
 */
function cameraHeading(view, camera) {
  const links = linksOf("camera", view, { camera });
  const tabs = el("nav", { className: "tabs", ariaLabel: "This camera" }, ...links);
  return el("div", { className: "camera-heading" }, el("h1", {}, name(camera)), tabs);
}

function route() {
  leaving.abort();
  leaving = new AbortController();
  notify("action", null);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();

  const params = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const named = views.get(params.view ?? (params.camera ? CAMERA_VIEW : viewsOf("main")[0]?.name));
  const view = named?.withoutCamera && !params.camera ? views.get(named.withoutCamera) : named;
  const root = el("div", { className: "stack" });
  const main = byId("view");
  byId("navigation").replaceChildren(...linksOf("main", view));
  if (!view || (view.nav === "camera" && !params.camera)) {
    const home = el("a", { href: "#", className: "button" }, "Go to the start");
    return main.replaceChildren(empty("There is no such view", null, home));
  }

  const fromTab = document.activeElement?.closest(".camera-heading");
  document.title = [params.camera, view.title, "streamda"].filter(Boolean).join(" · ");
  main.dataset.view = view.name;
  main.replaceChildren(root);
  if (view.nav === "camera") main.prepend(cameraHeading(view, params.camera));
  for (const tab of document.querySelectorAll(".tabs [aria-current]")) {
    tab.scrollIntoView({ block: "nearest", inline: "center" });
  }
  scrollTo(0, 0);
  /** @type {HTMLElement} */ ((fromTab && main.querySelector("[aria-current]")) ?? main).focus({
    preventScroll: true,
  });
  opener(view, new Page(root, params, leaving.signal));
}

export function startRouting() {
  history.scrollRestoration = "manual";
  addEventListener("hashchange", route);
  route();
}
