// Choosing a frame's class. Classes can be added, renamed and merged on the way.

import * as editing from "../classes/editing.js";
import * as ui from "../shell/index.js";
import { shownClass } from "./card.js";
import { pictureOf } from "./picture.js";
import { getCamera } from "./server.js";

/** @import { Frame, Sheet } from "./sheet.js" */

/**
 * Returns the class that the user chose, or null.
 * @param {Frame} frame
 * @param {Sheet} sheet
 * @param {string} typed
 */
export async function chooseClass(frame, sheet, typed) {
  const { stream, ref } = frame;
  const shown = shownClass(frame);

  /**
   * @param {"addClass" | "renameClass" | "mergeClass"} change
   * @param {string} label
   */
  async function edit(change, label) {
    await editing[change](stream, label);
    sheet.noteCamera(await getCamera(stream));
  }

  /** @type {(verb: string, change: "renameClass" | "mergeClass") => HTMLElement[]} */
  const control = (verb, change) => {
    if (shown === null || !sheet.isOperator) return [];
    const node = ui.button(`${verb} “${ui.nameOf(shown)}”…`, () => {
      node.closest("dialog")?.close();
      return edit(change, shown);
    });
    return [node];
  };

  const classes = sheet.classes[stream] ?? [];
  const label = await ui.pickClass({
    classes,
    typed,
    picture: pictureOf(stream, ref).node,
    canAdd: true,
    controls: [...control("Rename", "renameClass"), ...control("Merge", "mergeClass")],
  });
  if (label === null || classes.includes(label)) return label;

  // A class is there for good, so a typing error must not make one.
  const isAdded = await ui.ask({
    title: `Add the class “${ui.nameOf(label)}”?`,
    text: "Its labels are kept from now on, and the next model that you train learns it.",
    confirm: "Add",
    action: () => edit("addClass", label),
  });
  // The daemon may hold the name in another form, such as 7 for "7".
  const added = sheet.classes[stream].filter((each) => !classes.includes(each));
  return isAdded ? (ui.search(added, ui.nameOf, ui.nameOf(label)).at(0) ?? label) : null;
}
