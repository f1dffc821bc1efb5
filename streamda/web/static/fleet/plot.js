// A camera's hours as three lanes over one axis of time. The pointer or the arrow keys read an hour.
//
// Each lane is an SVG that stretches to any width, with one unit an hour. All text is HTML, so that
// it keeps its size on a phone.

import * as ui from "../shell/index.js";
import { healthOf, reasonOf } from "./figures.js";

/** @import { HistoryEvent, Hour } from "./server.js" */

const { el, svg } = ui;

const HOUR = 3600;
const COLOURS = 6; // classes that get one of their own
/** @type {Record<number, number>} the hours between two ticks, by the hours of the plot */
const TICK_HOURS = { 24: 6, 168: 48, 840: 168 };
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });

/** @type {Record<string, ui.Tone>} */
const TONES = {
  ...{ error: "bad", fallback: "bad", feed: "bad", scene: "poor", refuse: "poor" },
  ...{ labels: "good", promote: "good", refresh: "good" },
};

/** @param {HistoryEvent} event */
export const toneOf = (event) => TONES[event.kind] ?? "paused";

/**
 * The classes of these hours, commonest first, with their numbers of answers.
 * @param {Hour[]} hours
 */
function commonest(hours) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const [name, n] of hours.flatMap((hour) => Object.entries(hour.answers))) {
    totals.set(name, (totals.get(name) ?? 0) + n);
  }
  return [...totals].sort(([, a], [, b]) => b - a);
}

export class Plot {
  /** @type {Hour[]} */
  #hours = [];
  /** @type {HistoryEvent[]} */
  #events = [];
  #start = 0;
  #width = 24;
  /** @type {number | null} the time of the hour that is read, or null for the latest */
  #chosen = null;
  #cursor = el("div", { className: "cursor" });
  #lanes = el("div", { className: "lanes", tabIndex: 0, role: "slider", ariaLabel: "Hour" });
  #legend = el("div", { className: "row legend" });
  #readout = el("div", { className: "readout" });
  node = el("div", { id: "plot", className: "stack" }, this.#legend, this.#lanes, this.#readout);

  constructor() {
    this.#lanes.onpointermove = this.#lanes.onpointerdown = ({ clientX }) => {
      const { left, width } = this.#lanes.getBoundingClientRect();
      const time = this.#start + (((clientX - left) / width) * this.#width - 0.5) * HOUR;
      const distance = (/** @type {Hour} */ hour) => Math.abs(hour.time - time);
      this.#chosen = this.#hours.reduce((a, b) => (distance(b) < distance(a) ? b : a)).time;
      this.#read();
    };
    this.#lanes.onkeydown = (event) => {
      const [at, last] = [this.#index, this.#hours.length - 1];
      const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
      if (to === undefined) return;
      event.preventDefault();
      this.#chosen = this.#hours[Math.max(0, Math.min(to, last))].time;
      this.#read();
    };
  }

  get #index() {
    const index = this.#hours.findIndex((hour) => hour.time === this.#chosen);
    return index < 0 ? this.#hours.length - 1 : index;
  }

  /** @param {number} time */
  #x = (time) => (time - this.#start) / HOUR;

  /** @param {number} time */
  #left = (time) => `${(100 * this.#x(time)) / this.#width}%`;

  /**
   * Draws the last days, and tells whether the camera sent anything in them.
   * @param {{hours: Hour[], events: HistoryEvent[]}} history
   * @param {number} days
   */
  draw({ hours, events }, days) {
    const now = Math.max(Date.now() / 1000, hours.at(-1)?.time ?? 0);
    this.#width = 24 * days;
    this.#start = (Math.floor(now / HOUR) + 1 - this.#width) * HOUR;
    this.#hours = hours.filter(({ time }) => time >= this.#start);
    this.#events = events.filter(({ time }) => time >= this.#start);
    if (!this.#hours.length) return false;

    const classes = commonest(this.#hours).map(([name]) => name);
    const named = classes.slice(0, COLOURS);
    const most = Math.max(...this.#hours.map((hour) => hour.rows), 1);
    const changed = Math.max(...this.#hours.map((hour) => hour.changed ?? 0), 0.01);
    const key = (/** @type {string} */ name, /** @type {number} */ index) =>
      el("span", { className: `series-${index}` }, ui.name(name));
    ui.fill(this.#legend, ...named.map(key), classes.length > COLOURS && key("others", COLOURS));
    this.#lanes.replaceChildren(
      this.#lane("Answers an hour", most.toLocaleString("en"), ...this.#bars(named, most)),
      this.#lane("Health", "1", this.#line("health", 1)),
      this.#lane("Changed by adapting", ui.percent(changed), this.#line("changed", changed)),
      this.#marks(),
      this.#axis(),
      this.#cursor,
    );
    this.#read();
    return true;
  }

  /**
   * @param {string} title
   * @param {string} top the value at the lane's upper edge
   * @param {SVGElement[]} shapes
   */
  #lane(title, top, ...shapes) {
    const stretched = { viewBox: `0 0 ${this.#width} 100`, preserveAspectRatio: "none" };
    const caption = [el("h3", {}, title), el("span", { className: "quiet" }, `0 to ${top}`)];
    return el("div", { className: "lane" }, ...caption, svg("svg", stretched, ...shapes));
  }

  /**
   * One path for each class, stacked, and one for all other answers.
   * @param {string[]} classes
   * @param {number} most
   */
  #bars(classes, most) {
    const paths = Array(COLOURS + 1).fill("");
    const width = this.#width > 24 ? 1 : 0.88;
    for (const { time, rows, answers } of this.#hours) {
      const counts = classes.map((name) => (Object.hasOwn(answers, name) ? answers[name] : 0));
      counts[COLOURS] = Math.max(rows - counts.reduce((a, b) => a + b, 0), 0);
      let base = 100;
      counts.forEach((n, index) => {
        const height = (100 * n) / most;
        paths[index] +=
          `M${this.#x(time) + (1 - width) / 2} ${base}h${width}v${-height}h${-width}z`;
        base -= height;
      });
    }
    return paths.map((d, index) => svg("path", { d, class: `bars series-${index}` }));
  }

  /**
   * A step for each hour, with a gap where the figure is not known.
   * @param {"health" | "changed"} figure
   * @param {number} top
   */
  #line(figure, top) {
    let end = NaN;
    const steps = this.#hours.map(({ time, [figure]: value }) => {
      if (value === null) return "";
      const move = time === end ? "L" : "M";
      end = time + HOUR;
      return `${move}${this.#x(time)} ${100 - (100 * value) / top}h1`;
    });
    return svg("path", { d: steps.join(""), class: "line" });
  }

  /** One mark for the events of each hour and tone. */
  #marks() {
    const slot = (/** @type {HistoryEvent} */ x) => `${Math.floor(x.time / HOUR)} ${toneOf(x)}`;
    const marks = [...Map.groupBy(this.#events, slot).values()].map(([event]) => {
      const mark = el("span", { className: toneOf(event) });
      mark.style.left = this.#left(event.time);
      return mark;
    });
    const caption = el("h3", {}, "Events");
    return el("div", { className: "lane" }, caption, el("div", { className: "marks" }, ...marks));
  }

  #axis() {
    const every = TICK_HOURS[this.#width];
    const times = Array.from({ length: this.#width }, (_, hour) => this.#start + hour * HOUR);
    const round = times.filter(
      (time) => new Date(1000 * time).getHours() % Math.min(every, 24) === 0,
    );
    const ticks = round.filter((_, index) => index % Math.ceil(every / 24) === 0);
    const labels = ticks.map((time) => {
      const label = el("span", {}, (every < 24 ? CLOCK : DAY).format(1000 * time));
      label.style.left = this.#left(time);
      return label;
    });
    return el("div", { className: "axis quiet" }, ...labels);
  }

  #read() {
    const hour = this.#hours[this.#index];
    const shares = commonest([hour])
      .slice(0, 3)
      .map(([name, n]) => `${name} ${ui.percent(n / Math.max(hour.rows, n))}`);
    const figures = [
      ui.count(hour.rows, "frame") + (shares.length ? ` (${shares.join(", ")})` : ""),
      `health ${healthOf(hour)}`,
      hour.changed !== null && `${ui.percent(hour.changed)} changed`,
    ];
    const text = `: ${figures.filter(Boolean).join(", ")}.`;
    const events = this.#events.filter(({ time }) => time >= hour.time && time < hour.time + HOUR);
    const last = events.at(-1);
    const note = last ? `${ui.count(events.length, "event")}. The last: ${reasonOf(last)}` : "";
    ui.fill(
      this.#readout,
      el("p", {}, el("b", {}, ui.moment(hour.time)), text),
      el("p", { className: "quiet" }, note),
    );
    Object.assign(this.#cursor.style, {
      left: this.#left(hour.time),
      width: `${100 / this.#width}%`,
    });
    Object.assign(this.#lanes, {
      ariaValueMax: this.#hours.length - 1,
      ariaValueNow: this.#index,
      ariaValueText: this.#readout.textContent,
    });
  }
}
