// One camera's contact sheet, worked by keys or clicks.

import { get, notify, settings } from "./api.js";
import { cardOf, onlyOther, pictureOf } from "./card.js";
import { showFacts } from "./facts.js";
import * as outbox from "./outbox.js";
import { pick } from "./picker.js";
import { isOpen, Sheet } from "./sheet.js";
import { alphabetical, byId, element, nameOf, setText } from "./text.js";

const SIZES = [20, 50, 100, 200];

const viewer = byId("viewer");

let sheet = null;
let needsFrames = false;
let cards = []; // those that the filter shows, in order
let current = 0;
let enlarged = null;
let byPointer = false; // whether the last input was a click, and not a key

export function open(stream) {
  sheet = new Sheet(stream);
  needsFrames = !sheet.frames.length;
  byId("filter").value = "";
  layOut();
}

export async function refresh() {
  const asked = sheet;
  const camera = await get("camera", { stream: asked.stream });
  if (asked !== sheet) return [];
  sheet.noteStatus(camera);
  showFacts(sheet);
  if (needsFrames || !sheet.frames.length) await loadFrames();
  return camera.warnings;
}

async function loadFrames() {
  const asked = sheet;
  await asked.next(Number(byId("size").value));
  if (asked !== sheet) return;
  needsFrames = false;
  byId("filter").value = "";
  layOut();
}

function nextSheet() {
  loadFrames().catch((error) => notify("daemons", error.message));
}

// Showing

function layOut(focused) {
  const byClass = (a, b) => alphabetical(nameOf(a.predicted), nameOf(b.predicted));
  const sorted = sheet.frames.toSorted(byClass);
  const groups = Map.groupBy(sorted, (frame) => frame.predicted);
  const filter = groups.has(byId("filter").value) ? byId("filter").value : "";
  byId("filter").replaceChildren(
    new Option("all classes", ""),
    ...[...groups].map(([label, { length }]) => new Option(`${nameOf(label)} (${length})`, label)),
  );
  byId("filter").value = filter;

  const frames = groups.get(filter) ?? (byId("order").value === "class" ? sorted : sheet.frames);
  cards = frames.map((frame, index) => {
    const card = cardOf(sheet, frame, (action) => ACTIONS[action]());
    card.node.addEventListener("click", () => select(index), { capture: true });
    return card;
  });
  byId("cards").replaceChildren(...cards.map((card) => card.node));
  showFacts(sheet);
  update();
  moveTo(focused ? frames.indexOf(focused) : frames.findIndex(isOpen));
}

function update() {
  for (const card of cards) card.update();
  enlarged?.update();
  const total = sheet.frames.length;
  const done = total - sheet.frames.filter(isOpen).length;
  const rest = openFrames().length;
  Object.assign(byId("progress"), { max: total || 1, value: done });
  setText(byId("counts"), total ? `${done} of ${total} done` : "");
  setText(byId("confirm-rest"), `Confirm ${rest < cards.length ? "the other" : "all"} ${rest}`);
  setText(byId("empty"), needsFrames ? "Asking the daemon…" : "No frame waits for a label.");
  byId("confirm-rest").hidden = rest === 0;
  byId("next").classList.toggle("primary", rest === 0);
  byId("undo").disabled = !sheet.canUndo;
  byId("grid").hidden = total === 0;
  byId("empty").hidden = total > 0;
}

function select(index) {
  current = Math.max(0, Math.min(index, cards.length - 1));
  cards.forEach((card, i) => (card.node.tabIndex = i === current ? 0 : -1));
}

function moveTo(index) {
  select(index);
  if (!cards.length) return viewer.close();
  cards[current].node.scrollIntoView({ block: "nearest" });
  if (viewer.open) enlarge();
  else if (byPointer || !document.activeElement.matches("select")) focusCard();
}

const focusCard = () => cards[current].node.focus({ preventScroll: true });

function enlarge() {
  const { frame } = cards[current];
  enlarged = cardOf(sheet, frame, (action) => ACTIONS[action](), true);
  byId("enlarged").replaceChildren(enlarged.node, element("bdi", { className: "ref" }, frame.ref));
  setText(byId("position"), `${current + 1} of ${cards.length}`);
  if (!viewer.open) viewer.showModal();
  enlarged.node.focus();
}

// Answering

const openFrames = () => cards.map((card) => card.frame).filter(isOpen);

/** Moves on to the next open frame. After the last one, Enter turns to the next sheet. */
function answer(frames, answerOf) {
  sheet.answer(frames, answerOf);
  if (byPointer && !viewer.open) return focusCard(); // the sheet must not scroll under the pointer
  const later = cards.findIndex((card, index) => index > current && isOpen(card.frame));
  const next = later >= 0 ? later : cards.findIndex((card) => isOpen(card.frame));
  if (next >= 0) return moveTo(next);
  viewer.close();
  byId("next").focus();
}

function correct(typed) {
  const { frame } = cards[current];
  const { classes } = sheet.camera;
  const give = (label) => answer([frame], () => label);
  const other = onlyOther(frame, classes);
  if (other && !typed) give(other);
  else pick(classes, pictureOf(sheet.stream, frame.ref), typed, give);
}

function confirmRest() {
  if (openFrames().length) answer(openFrames(), (frame) => frame.predicted);
}

function undo() {
  if (!sheet.canUndo) return;
  const frame = sheet.undo();
  const index = cards.findIndex((card) => card.frame === frame);
  if (index >= 0) return moveTo(index);
  byId("filter").value = "";
  layOut(frame);
}

const ACTIONS = {
  confirm: () => answer([cards[current].frame], (frame) => frame.predicted),
  correct: () => correct(""),
  skip: () => answer([cards[current].frame], () => null),
  enlarge: () => (viewer.open ? viewer.close() : enlarge()),
};

// Keys. No letter is a command, since any may begin the name of a class.

function columns() {
  return viewer.open ? 1 : getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;
}

const MOVES = {
  ArrowLeft: () => moveTo(current - 1),
  ArrowRight: () => moveTo(current + 1),
  ArrowUp: () => current >= columns() && moveTo(current - columns()),
  ArrowDown: () => moveTo(current + columns()),
  Home: () => moveTo(0),
  End: () => moveTo(cards.length - 1),
};
const COMMANDS = {
  Enter: ACTIONS.confirm,
  Delete: ACTIONS.skip,
  Backspace: ACTIONS.skip,
  " ": ACTIONS.enlarge,
};

function commandFor(event) {
  const { key, target } = event;
  const chord = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (chord) return key === "z" ? undo : null;
  if (!cards.length || target.matches("select") || (event.altKey && key in MOVES)) return null;
  if (key === "Enter" && event.shiftKey) return confirmRest;
  if (key in COMMANDS) return target.matches("a, button") ? null : COMMANDS[key];
  return MOVES[key] ?? (key.length === 1 ? () => correct(key) : null);
}

addEventListener("pointerdown", () => (byPointer = true));
addEventListener("keydown", (event) => {
  byPointer = false;
  if (byId("camera").hidden || byId("picker").open) return;
  const command = commandFor(event);
  // A key that is held down must not label frames that nobody has looked at.
  const held = event.repeat && (event.key in COMMANDS || event.key.length === 1);
  if (command || held) event.preventDefault();
  if (command && !held) command();
});

// Wiring

const sizes = [...new Set([...SIZES, settings.sheet_size])].sort((a, b) => a - b);
byId("size").append(...sizes.map((size) => new Option(size)));
byId("size").value = settings.sheet_size;
byId("size").onchange = nextSheet;
byId("filter").onchange = byId("order").onchange = () => layOut();
byId("next").onclick = nextSheet;
byId("undo").onclick = undo;
byId("confirm-rest").onclick = confirmRest;
byId("back").onclick = MOVES.ArrowLeft;
byId("forward").onclick = MOVES.ArrowRight;
byId("close").onclick = () => viewer.close();
viewer.onclose = () => {
  if (document.activeElement !== byId("next")) moveTo(current);
};

outbox.events.addEventListener("change", () => sheet && update());
outbox.events.addEventListener("settled", ({ detail }) => {
  if (detail.stream !== sheet?.stream) return;
  sheet.noteDelivery(detail);
  showFacts(sheet);
});
