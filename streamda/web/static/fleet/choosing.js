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
   * @returns {Promise<string | boolean>}
   */
  async function edit(change, label) {
    const result = await editing[change](stream, label);
    sheet.noteCamera(await getCamera(stream));
    return result;
  }

  /** @type {(verb: string, change: "renameClass" | "mergeClass") => HTMLElement[]} */
  const control = (verb, change) => {
    if (shown === null) return [];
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
  let added = label;
  const isAdded = await ui.ask({
    title: `Add the class “${ui.nameOf(label)}”?`,
    text: "Its labels are kept from now on, and the next model that you train learns it.",
    confirm: "Add",
    action: async () => (added = String(await edit("addClass", label))),
  });
  return isAdded ? added : null;
}
