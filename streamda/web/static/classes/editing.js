// The dialogs that change classes, for the view of classes and for review cards.

import {
  alphabetical,
  ask,
  askText,
  el,
  field,
  get,
  go,
  name,
  nameOf,
  post,
  toast,
} from "../shell/index.js";

/**
 * Whose classes are meant: those of a camera, given by its name, or those of a source.
 * @typedef {string | {source: string | null}} Owner
 */

/** @param {Owner} owner */
const queryOf = (owner) => (typeof owner === "string" ? { camera: owner } : owner);

/**
 * @param {Owner} owner
 * @param {"add" | "rename" | "merge" | "split"} action
 * @param {string[]} names
 */
const change = (owner, action, ...names) =>
  post("classes/change", { ...queryOf(owner), action, names });

/**
 * Adds a class, after which the daemon takes it as a label.
 * @param {Owner} owner
 * @param {string} label
 */
export const addClass = (owner, label) => change(owner, "add", nameOf(label));

/**
 * @param {Owner} owner
 * @param {string} label
 */
export async function renameClass(owner, label) {
  const old = nameOf(label);
  const renamed = await askText({
    title: `Rename “${old}”`,
    text: "Every label keeps its class. Cameras answer with the new name at once.",
    label: "New name",
    value: old,
    confirm: "Rename",
    action: (text) => text === old || change(owner, "rename", old, text),
  });
  if (renamed === null || renamed === old) return false;
  toast(`“${old}” is now called “${renamed}”.`);
  return true;
}

/**
 * @param {Owner} owner
 * @param {string} label
 */
export async function mergeClass(owner, label) {
  const old = nameOf(label);
  /** @type {{classes: {name: string}[]}} */
  const { classes } = await get("classes/listing", queryOf(owner));
  const others = classes.filter((each) => each.name !== label).map((each) => nameOf(each.name));
  const options = others.sort(alphabetical).map((value) => el("option", { value }, value));
  const prompt = el("option", { value: "" }, "Choose a class");
  const into = el("select", { required: true }, prompt, ...options);
  const merged = await ask({
    title: `Merge “${old}”`,
    text: "Its labels and answers become those of another class at once. You can split it off again.",
    fields: [field("Merge into", into)],
    confirm: "Merge",
    action: () => change(owner, "merge", old, into.value),
  });
  if (merged) toast(`“${old}” is now part of “${into.value}”.`);
  return merged;
}

/**
 * @param {Owner} owner
 * @param {string} earlier an earlier name of the class
 * @param {string} label
 */
export const splitClass = (owner, earlier, label) =>
  ask({
    title: `Split off “${earlier}”`,
    text: el(
      "span",
      {},
      "It becomes a class again, with the labels that were given under that name. Labels that ",
      "were given since stay with “",
      name(nameOf(label)),
      "”.",
    ),
    confirm: "Split off",
    action: () => change(owner, "split", earlier),
  });

/**
 * A menu that opens a view for another source, or null if the daemons serve only one.
 * @param {string} view
 * @param {{sources: string[], source: string | null}} served
 */
export function sourceMenu(view, { sources, source }) {
  if (sources.length < 2) return null;
  const options = sources.map((value) => el("option", { value }, value));
  const menu = el("select", { value: source ?? "" }, ...options);
  menu.onchange = () => go(view, { source: menu.value });
  return field("Source model", menu);
}
