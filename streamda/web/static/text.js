// Building elements and wording figures. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Leaves equal text alone, which a screen reader would otherwise announce again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** A class is held as its JSON text. */
export const nameOf = (label) => (label.startsWith('"') ? JSON.parse(label) : label);

export const alphabetical = new Intl.Collator(undefined, { numeric: true }).compare;

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

export const healthOf = (camera) => camera.health?.toFixed(2) ?? "–";

/** Only the interval, since the figure itself is often 100% of two labels. */
export function accuracyOf({ accuracy_low: low, accuracy_high: high }) {
  return low === null ? "–" : `${Math.round(100 * low)}–${percent(high)}`;
}

const STATES = {
  error: ["bad", "Learning has failed. Reset the stream."],
  silent: ["bad", "It has stopped sending."],
  blind: ["bad", "It sees nothing. Check the lens and the light; labels will not help."],
  stuck: ["bad", "It sends the very same picture over and over. Restart it."],
  foreign: ["bad", "The model does not know such vectors. Check the extractor."],
  "stand-in": ["poor", "Its own daemon is away. Another one answers, without its labels."],
  drifting: ["poor", "Its scene is changing."],
  "fell back": ["poor", "Adapting did not help, so the source model serves."],
  changed: ["poor", "Its scene changed recently."],
  frozen: ["paused", "Labels are kept, and take effect when it is resumed."],
  observing: ["paused", "It learns, but the source model serves."],
  ok: ["good", ""],
};

export function stateOf(camera) {
  const [tone, advice] = STATES[camera.state] ?? ["poor", ""];
  return { className: `state ${tone}`, advice };
}
