// A camera's history: a plot of its hours with the events on it, and the events as a list.

import * as ui from "../shell/index.js";
import { reasonOf, timeOf } from "./figures.js";
import { Plot, toneOf } from "./plot.js";

/** @import { HistoryEvent, Hour } from "./server.js" */

const { el } = ui;

const REFRESH_MS = 30_000;
const EVENTS = 30; // listed at first, and added by "Show more"
const PERIODS = { 1: "24 hours", 7: "7 days", 35: "35 days" };

/** @param {HistoryEvent} event */
const rowOf = (event) =>
  el(
    "li",
    {},
    el("span", { className: "quiet" }, timeOf(event.time)),
    el("span", {}, ui.badge(event.kind, toneOf(event))),
    el("span", {}, reasonOf(event)),
  );

/**
 * Fills a node with the history of the page's camera, and keeps it current.
 * @param {ui.Page} page
 * @param {HTMLElement} parent
 */
export function historyPanels(page, parent) {
  /** @type {{hours: Hour[], events: HistoryEvent[]}} */
  let history = { hours: [], events: [] };
  let limit = EVENTS;

  const periods = Object.entries(PERIODS).map(([days, text]) => new Option(text, days));
  const period = el("select", { ariaLabel: "Period", value: page.params.days ?? "" }, ...periods);
  const kind = el("select", { ariaLabel: "Kind of event" });
  const plot = new Plot();
  const noHours = ui.empty("No frames in this period", "The plot shows each hour that had frames.");
  const events = el("ol", { id: "events" });
  const noEvents = el("p", { className: "quiet" }, "Nothing has happened yet.");
  const more = ui.button("Show more", () => {
    limit += EVENTS;
    showEvents();
  });
  /** @type {(title: string, control: HTMLElement) => HTMLElement} */
  const heading = (title, control) =>
    el("div", { className: "heading" }, el("h2", {}, title), control);
  const content = el(
    "div",
    { className: "stack" },
    ui.panel(null, heading("History", period), plot.node, noHours),
    ui.panel(null, heading("Events", kind), events, noEvents, more),
  );
  parent.append(content);

  function showPlot() {
    // Until the user chooses, the period is the shortest that holds the whole history.
    const age = (Date.now() / 1000 - (history.hours[0]?.time ?? Infinity)) / 86400;
    period.value ||= Object.keys(PERIODS).find((days) => age <= Number(days)) ?? "35";
    noHours.hidden = plot.draw(history, Number(period.value));
    plot.node.hidden = !noHours.hidden;
  }

  function showEvents() {
    const kinds = [...new Set(history.events.map((event) => event.kind))].sort();
    ui.list(kind, ["", ...kinds], String, (each) => new Option(each || "all kinds", each));
    kind.value = kinds.includes(page.params.kind) ? page.params.kind : "";
    const found = history.events.filter((x) => !kind.value || x.kind === kind.value).reverse();
    ui.list(events, found.slice(0, limit), (event) => JSON.stringify(event), rowOf);
    noEvents.hidden = found.length > 0;
    more.hidden = found.length <= limit;
  }

  period.onchange = () => {
    page.remember({ days: period.value });
    showPlot();
  };
  kind.onchange = () => {
    page.remember({ kind: kind.value });
    showEvents();
  };
  const refresh = page.watch(
    () => ui.get("fleet/history", { stream: page.params.camera }),
    (latest) => {
      history = latest;
      showPlot();
      showEvents();
    },
    { every: REFRESH_MS, into: content },
  );
  return { refresh };
}
