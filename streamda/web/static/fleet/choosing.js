// Choosing a frame's class. Classes can be added, renamed and merged on the way.

import * as ui from "../shell/index.js";
import { shownClass } from "./card.js";
import { pictureOf } from "./picture.js";
import { getCamera } from "./server.js";

/** @import { Frame, Sheet } from "./sheet.js" */

const EDITING = "../classes/editing.js";

/**
 * Returns the class that the user chose, or null.
 * @param {Frame} frame
 * @param {Sheet} sheet
 * @param {string} typed
 */
export async function chooseClass(frame, sheet, typed) {
  const { stream, ref } = frame;
  const canEdit = ui.hasView("classes");
  const shown = shownClass(frame);

  /**
   * @param {"addClass" | "renameClass" | "mergeClass"} change
   * @param {string} label
   */
  async function edit(change, label) {
    await (await import(EDITING))[change](stream, label);
    sheet.noteCamera(await getCamera(stream));
  }

  /** @type {(verb: string, change: "renameClass" | "mergeClass") => HTMLElement[]} */
  const control = (verb, change) => {
    if (!canEdit || shown === null) return [];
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
    canAdd: canEdit,
    controls: [...control("Rename", "renameClass"), ...control("Merge", "mergeClass")],
  });
  if (label === null || classes.includes(label)) return label;
  await edit("addClass", label);
  // The daemon may hold the name in another form, such as 7 for "7".
  return sheet.classes[stream].find((each) => !classes.includes(each)) ?? label;
}
