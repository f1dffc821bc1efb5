// The fleet's cameras, worst first. A refresh changes their figures, and leaves them in their places.

import * as ui from "../shell/index.js";
import { accuracyOf, adviceOf, calloutOf, gainOf, healthOf } from "./figures.js";

/** @import { CameraRow, Gain } from "./server.js" */
/** @typedef {{cameras: CameraRow[], gain: Gain | null, warnings: string[]}} Fleet */

const { el } = ui;

const ROWS = 500; // shown at first, and added by "Show more"
const IDLE_MS = 60_000; // after which a page that nobody uses sorts itself again

/** @param {CameraRow} camera */
function rowOf(camera) {
  // Labels cannot help a camera that is in real trouble, so its link leads to the cause.
  const href = ui.linkTo(camera.tone === "bad" ? "overview" : "review", { camera: camera.name });
  const bar =
    camera.health !== null &&
    el("progress", { value: camera.health, className: "wide", ariaHidden: "true" });
  return el(
    "tr",
    {},
    el("th", { scope: "row" }, el("a", { href }, ui.name(camera.name))),
    el("td", {}, ui.badge(camera.state, camera.tone), camera.advice && adviceOf(camera)),
    el("td", { className: "number" }, bar, healthOf(camera)),
    el("td", { className: "number wide" }, accuracyOf(camera)),
    el("td", { className: "number wide" }, camera.labels?.toLocaleString("en") ?? "–"),
  );
}

/** @param {Fleet} fleet */
function summaryOf({ cameras, gain }) {
  const states = Map.groupBy(cameras, (camera) => camera.state);
  const counts = [...states].map(([state, { length }]) => `${length} ${state}`).join(", ");
  const audited = gain?.audit_labels ? ` Audited gain: ${gainOf(gain)}.` : "";
  return cameras.length ? `${ui.count(cameras.length, "camera")}: ${counts}.${audited}` : "";
}

/**
 * Runs a change, and scrolls so that the first visible row stays where it is.
 * @param {HTMLElement} body
 * @param {() => void} change
 */
function keepingPlace(body, change) {
  const rows = () => [...body.children];
  const index = rows().findIndex((row) => row.getBoundingClientRect().top > 0);
  const before = rows()[index]?.getBoundingClientRect().top;
  change();
  if (scrollY && rows()[index]) scrollBy(0, rows()[index].getBoundingClientRect().top - before);
}

/** @param {ui.Page} page */
export function openFleet(page) {
  const { signal } = page;
  /** @type {CameraRow[]} */
  let latest = []; // in the server's order
  /** @type {string[]} */
  let order = history.state?.order ?? []; // in the order of the screen
  let limit = history.state?.limit ?? ROWS;
  let lastInput = performance.now();
  let scrollToRestore = history.state?.scroll;

  const label = "Find a camera or a state";
  const value = page.params.find ?? "";
  const input = el("input", {
    type: "search",
    placeholder: "Name or state",
    ariaLabel: label,
    value,
  });
  const summary = el("span", { id: "fleet-summary" }, "\u00a0");
  const sort = ui.button("Sort again", () => arrange([]), { disabled: true });
  const more = ui.button("", () => {
    limit += ROWS;
    arrange(order);
  });
  const body = el("tbody", { id: "cameras" });
  const table = ui.table(
    [
      "Camera",
      "State",
      ["Health", "number"],
      ["Accuracy", "number wide"],
      ["Labels", "number wide"],
    ],
    body,
  );
  const [warnings, nothing] = [el("div", { className: "stack" }), el("div", { role: "status" })];
  const legend =
    "Health ranks the cameras, and needs no labels. Accuracy is a 90% interval, " +
    "from labelled frames that were drawn at random.";
  const footnote = el("p", { className: "quiet" }, legend);
  const content = el("div", { className: "stack" }, warnings, nothing, table, more, footnote);
  page.root.append(ui.heading("Cameras, worst first", summary, input, sort), content);

  /**
   * Shows the cameras in this order, and after them those that it lacks.
   * @param {string[]} kept
   */
  function arrange(kept) {
    const byName = new Map(latest.map((camera) => [camera.name, camera]));
    order = [...new Set([...kept, ...byName.keys()])].filter((name) => byName.has(name));
    const cameras = order.flatMap((name) => byName.get(name) ?? []);
    const inState = cameras.filter(({ state }) => state === input.value.trim().toLowerCase());
    const found = [...new Set([...ui.search(cameras, (x) => x.name, input.value), ...inState])];
    ui.list(body, found.slice(0, limit), (camera) => camera.name, rowOf);
    table.hidden = footnote.hidden = !found.length;
    sort.disabled = order.every((name, index) => name === latest[index].name);
    more.hidden = found.length <= limit;
    ui.setText(more, `Show more (${found.length - limit} left)`);
    nothing.hidden = found.length > 0 || (!latest.length && !warnings.hidden);
    ui.fill(
      nothing,
      latest.length
        ? ui.empty("No camera matches", `No name or state contains “${input.value.trim()}”.`)
        : ui.empty("No cameras yet", "A camera appears here once it has sent its first frame."),
    );
  }

  /** @param {Fleet} fleet */
  function show(fleet) {
    latest = fleet.cameras;
    const isIdle = !scrollY && performance.now() - lastInput > IDLE_MS;
    keepingPlace(body, () => {
      ui.setText(summary, summaryOf(fleet));
      ui.fill(warnings, ...fleet.warnings.map(calloutOf));
      warnings.hidden = !fleet.warnings.length;
      arrange(isIdle ? [] : order);
    });
    if (scrollToRestore) scrollTo(0, scrollToRestore);
    scrollToRestore = 0;
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const links = [...body.querySelectorAll("a")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const index = links.findIndex((link) => link === document.activeElement) + step;
      (links[Math.min(index, links.length - 1)] ?? input).focus();
    } else if (event.key === "Enter" && event.target === input && !event.isComposing) {
      links[0]?.click();
    } else if (event.key === "/" && event.target !== input) {
      input.select();
    } else return;
    event.preventDefault();
  }

  input.oninput = () => {
    page.remember({ find: input.value });
    arrange(order);
  };
  const savePlace = () => history.replaceState({ order, limit, scroll: scrollY }, "");
  body.addEventListener("click", savePlace);
  addEventListener("beforeunload", savePlace, { signal });
  addEventListener("keydown", onKey, { signal });
  for (const type of ["keydown", "pointermove", "pointerdown"]) {
    addEventListener(type, () => (lastInput = performance.now()), { signal });
  }
  page.watch(() => ui.get("fleet/cameras"), show, { into: content });
}
