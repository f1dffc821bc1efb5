// Choosing one class of many by typing a few of its letters.

import { alphabetical, byId, element, nameOf } from "./text.js";

const dialog = byId("picker");
const input = byId("typed");
const list = byId("classes");

let classes = [];
let onPick = null;
let matches = [];
let active = 0;

export function pick(labels, picture, typed, callback) {
  classes = labels.toSorted((a, b) => alphabetical(nameOf(a), nameOf(b)));
  onPick = callback;
  byId("picked-frame").replaceChildren(picture);
  input.value = typed;
  dialog.showModal();
  search();
}

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** Lower is better: the very name, its start, a word's start, anywhere. -1 is no match. */
function rank(name, typed) {
  const [whole, part] = [folded(name), folded(typed.trim())];
  const words = whole.split(/[^\p{L}\p{N}]+/u);
  return [
    name === typed,
    whole === part,
    whole.startsWith(part),
    words.some((word) => word.startsWith(part)),
    whole.includes(part),
  ].indexOf(true);
}

function search() {
  const ranks = new Map(classes.map((label) => [label, rank(nameOf(label), input.value)]));
  matches = classes.filter((label) => ranks.get(label) >= 0);
  matches.sort((a, b) => ranks.get(a) - ranks.get(b));
  const option = (label, i) =>
    element("li", { id: `class-${i}`, role: "option", onclick: () => choose(label) }, nameOf(label));
  list.replaceChildren(...matches.map(option));
  activate(0);
}

function activate(index) {
  active = Math.max(0, Math.min(index, matches.length - 1));
  [...list.children].forEach((option, i) => (option.ariaSelected = i === active));
  input.setAttribute("aria-activedescendant", list.children[active]?.id ?? "");
  list.children[active]?.scrollIntoView({ block: "nearest" });
}

function choose(label) {
  dialog.close();
  onPick(label);
}

input.oninput = search;
input.onkeydown = (event) => {
  event.stopPropagation();
  if (event.isComposing) return;
  if (event.key === "ArrowDown") activate(active + 1);
  else if (event.key === "ArrowUp") activate(active - 1);
  else if (event.key === "Enter" && matches.length) choose(matches[active]);
  else return;
  event.preventDefault();
};
