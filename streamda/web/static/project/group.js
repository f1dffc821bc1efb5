// One group of look-alike pictures, or a card with one picture: name it, split it, leave strays out.

import {
  badge,
  button,
  count,
  el,
  name,
  nameOf,
  pickClass,
  setText,
  urlOf,
} from "../shell/index.js";

/**
 * @typedef {{refs: string[], guess: string | null, is_new: boolean}} Group
 * @typedef {object} Actions
 * @property {() => string[]} classes
 * @property {(refs: string[], name: string) => Promise<void>} name
 * @property {(refs: string[]) => Promise<void>} split
 * @property {() => void} skip
 */

/**
 * Pictures that a click or the space bar marks. They are one stop for Tab, and arrows go between them.
 * @param {string[]} refs
 * @param {string} mark what a click does, in words
 * @param {() => void} changed
 * @param {string} [copyIn] the class among whose source pictures they lie
 */
export function pictureGrid(refs, mark, changed, copyIn) {
  const images = refs.map((ref) =>
    el("img", { src: urlOf("project/picture", { ref, name: copyIn }), alt: "" }),
  );
  const toggles = images.map((image, index) => {
    const ariaLabel = `${mark} picture ${index + 1}`;
    const props = {
      className: "picture",
      ariaPressed: "false",
      ariaLabel,
      dataset: { repeat: "" },
    };
    const toggle = el("button", { type: "button", tabIndex: index ? -1 : 0, ...props }, image);
    toggle.onclick = () => {
      toggle.ariaPressed = String(toggle.ariaPressed !== "true");
      changed();
    };
    return toggle;
  });
  const node = el(
    "div",
    { className: "pictures", role: "toolbar", ariaLabel: "Pictures" },
    ...toggles,
  );
  node.onkeydown = (event) => {
    const across = toggles.filter((each) => each.offsetTop === toggles[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (!step) return;
    event.preventDefault();
    toggles[toggles.findIndex((each) => each === event.target) + step]?.focus();
  };
  /** @param {boolean} isMarked */
  const among = (isMarked) =>
    refs.filter((_, i) => (toggles[i].ariaPressed === "true") === isMarked);
  /** The unmarked pictures that have loaded, so that none gets a name unseen. */
  const seen = () => among(false).filter((ref) => images[refs.indexOf(ref)].naturalWidth > 0);
  return { node, among, seen };
}

/**
 * @param {Group} group
 * @param {Actions} actions
 */
export function groupPanel({ refs, guess, is_new }, actions) {
  const title = el("h2");
  const grid = pictureGrid(refs, "Leave out", showCount);

  function showCount() {
    const strays = grid.among(true).length;
    setText(title, count(refs.length - strays, "picture") + (strays ? `, ${strays} left out` : ""));
  }

  function chosen() {
    if (!grid.seen().length) throw new Error("no picture of this group is left, or has loaded");
    return grid.seen();
  }

  async function pick() {
    const refs = chosen();
    const image = el("img", { src: urlOf("project/picture", { ref: refs[0] }), alt: "" });
    const classes = actions.classes().map((each) => JSON.stringify(each));
    const label = await pickClass({
      classes,
      picture: el("div", { className: "picture" }, image),
      canAdd: true,
    });
    if (label) await actions.name(refs, nameOf(label));
  }

  const asGuessed = guess !== null && el("span", {}, "Name “", name(guess), "”");
  const buttons = el(
    "div",
    { className: "row" },
    asGuessed && button(asGuessed, () => actions.name(chosen(), guess), { className: "primary" }),
    button(asGuessed ? "Other…" : "Name…", pick, { className: asGuessed ? "" : "primary" }),
    refs.length > 2 && button("Split", () => actions.split(chosen())),
    button("Skip", actions.skip),
  );
  showCount();
  const top = el("div", { className: "row" }, title, is_new && badge("unlike any so far", "poor"));
  const className = `panel stack group ${refs.length > 1 || is_new ? "" : "single"}`;
  return el("section", { className }, top, grid.node, buttons);
}
