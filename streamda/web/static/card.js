// One frame on the screen: its picture, its class, and the three things to do with it.

import { settings } from "./api.js";
import * as outbox from "./outbox.js";
import { element, nameOf, percent, setText } from "./text.js";

const PIXELATED_BELOW = 48; // smoothing turns so few pixels into a blur

/** The picture, or the ref as text if it names none. */
export function pictureOf(stream, ref, large = false) {
  const text = element("bdi", { className: "ref" }, ref);
  if (!settings.pictures) return element("div", { className: "picture" }, text);
  const image = element("img", {
    alt: ref,
    loading: "lazy",
    src: `api/fleet/picture?${new URLSearchParams({ stream, ref, ...(large && { large }) })}`,
    onload: () => image.classList.toggle("pixelated", image.naturalWidth < PIXELATED_BELOW),
    onerror: () => image.replaceWith(text),
  });
  return element("div", { className: "picture", title: ref }, image);
}

/** With two classes, a correction needs no choice. */
export function onlyOther(frame, classes) {
  return classes.length === 2 ? classes.find((label) => label !== frame.predicted) : undefined;
}

function verdictOf({ answer, predicted, skipped, rejected }) {
  if (rejected) return "rejected";
  if (answer === null) return skipped ? "skipped" : "open";
  return answer === predicted ? "confirmed" : "corrected";
}

/** `act` is called with "enlarge", "confirm", "correct" or "skip". */
export function cardOf(sheet, frame, act, large = false) {
  const button = (name, text) =>
    element("button", { name, tabIndex: large ? 0 : -1, onclick: () => act(name) }, text);
  const picture = pictureOf(sheet.stream, frame.ref, large);
  picture.onclick = () => act("enlarge");
  const name = element("bdi", { className: "class" });
  const note = element("span", { className: "note" });
  const confirm = Object.assign(button("confirm", "✓"), { ariaLabel: "Confirm", title: "Confirm" });
  const correct = button("correct", "");
  const node = element(
    "div",
    { className: "card", tabIndex: -1, role: large ? "group" : "gridcell" },
    picture,
    note,
    name,
    element("div", { className: "actions" }, confirm, correct, button("skip", "Skip")),
  );

  function update() {
    const verdict = verdictOf(frame);
    const other = onlyOther(frame, sheet.camera.classes);
    const notes = {
      open: percent(frame.confidence),
      confirmed: "✓ confirmed",
      corrected: `✎ was ${nameOf(frame.predicted)}`,
      skipped: "skipped",
      rejected: "not taken",
    };
    setText(name, nameOf(frame.answer ?? frame.predicted));
    setText(note, notes[verdict]);
    setText(correct, other ? nameOf(other) : "Other…");
    node.ariaLabel = `${name.textContent}, ${note.textContent}, ${frame.ref}`;
    node.dataset.verdict = verdict;
    node.classList.toggle("waiting", outbox.waiting(sheet.stream, frame.id) !== undefined);
  }

  update();
  return { frame, node, update };
}
