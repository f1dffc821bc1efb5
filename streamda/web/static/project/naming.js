// Naming groups of pictures, with the classes so far and the training beside them.

import {
  ask,
  askText,
  button,
  count,
  el,
  empty,
  fill,
  get,
  heading,
  linkTo,
  list,
  name,
  panel,
  post,
  toast,
} from "../shell/index.js";
import { groupPanel, pictureGrid } from "./group.js";
import { trainingPanel } from "./training.js";

/** @import { Page } from "../shell/index.js" */
/** @import { Group } from "./group.js" */
/** @typedef {{classes: [string, number][], refs: string[], has_model: boolean}} Named */

const HOW = "Click any picture that does not belong in its group, and then name the rest.";
const SHOWN = 120; // of a class's pictures, the latest

/** @param {Group} group */
const isCard = ({ refs, is_new }) => refs.length === 1 && !is_new;

/** @param {Page} page */
export function openNaming(page) {
  const { camera } = page.params;
  /** @type {Group[]} They stay as they are until the user has dealt with them. */
  let groups = [];
  /** @type {string[]} */
  let skipped = [];
  /** @type {{group: Group, refs: string[]}[]} */
  const given = [];
  /** @type {Named} */
  let named = { classes: [], refs: [], has_model: false };

  const board = el("div", { className: "groups", tabIndex: -1 });
  const again = button("Show the skipped pictures again", () => ((skipped = []), refresh()));
  const toCameras = el("a", { className: "button", href: linkTo("cameras") }, "Go to the cameras");
  const nothing = empty(
    "No picture waits for a name",
    "A picture appears here whenever a region shows something that it has not shown before.",
    toCameras,
    again,
  );
  const content = el("div", { className: "stack" }, board, nothing);
  const undo = button("Undo", undoLast, { disabled: true });
  const others = button("Next sheet", () => skip(groups));
  const classes = el("ul", { className: "class-list" });
  const aside = el(
    "div",
    { className: "stack" },
    trainingPanel(page),
    panel("Classes", el("div", {}, classes)),
  );
  const title = camera ? el("span", {}, "Name the pictures of ", name(camera)) : "Name pictures";
  page.root.append(
    heading(title, HOW, undo, others),
    el("div", { className: "columns" }, el("div", {}, content), aside),
  );

  /** @param {Group[]} next */
  function show(next) {
    groups = next.toSorted((a, b) => +isCard(a) - +isCard(b)); // so that cards share a row
    list(board, groups, (group) => group.refs.join(), build);
    board.hidden = !groups.length;
    nothing.hidden = groups.length > 0;
    again.hidden = !skipped.length;
    undo.disabled = !given.length;
  }

  /**
   * @param {Group[]} old
   * @param {Group[]} [next] what takes their place
   */
  async function replace(old, next = []) {
    const isOld = (/** @type {Group} */ group) =>
      old.some((each) => each.refs[0] === group.refs[0]);
    const place = Math.max(groups.findIndex(isOld), 0);
    show(groups.filter((group) => !isOld(group)).toSpliced(place, 0, ...next));
    if (!groups.length) await refresh();
    // The keyboard goes on at the pictures that are to be looked at next.
    const following = board.children[Math.min(place, groups.length - 1)];
    following?.querySelector("button")?.focus({ preventScroll: true });
  }

  /** @param {Group[]} some */
  function skip(some) {
    skipped.push(...some.flatMap((group) => group.refs));
    return replace(some);
  }

  /** @param {Group} group */
  function build(group) {
    return groupPanel(group, {
      classes: () => named.classes.map(([label]) => label),
      async name(refs, label) {
        const saved = await post("project/name", { refs, name: label });
        given.push({ group, refs });
        toast(`Named ${count(refs.length, "picture")} “${saved}”`);
        await refreshClasses();
        await replace([group]);
      },
      split: async (refs) => replace([group], await post("project/split", { refs })),
      skip: () => skip([group]),
    });
  }

  async function undoLast() {
    const { group, refs } = given[given.length - 1];
    await post("project/withdraw", { refs });
    given.pop();
    show([group, ...groups.filter((each) => !each.refs.some((ref) => group.refs.includes(ref)))]);
    await refreshClasses();
  }

  const refresh = page.watch(
    async () =>
      groups.length
        ? null
        : { found: await post("project/ask", { camera, skipped }), at: Date.now() },
    (data) => data && !groups.length && show(data.found),
    { every: 2000, into: content },
  );
  const refreshClasses = page.watch(
    () => get("project/named"),
    (/** @type {Named} */ data) => {
      named = data;
      const rows = data.classes.map(([label, pictures]) => {
        const title = data.has_model
          ? name(label)
          : button(name(label), () => editClass(label).then(refreshClasses));
        return el("li", {}, title, el("span", { className: "quiet" }, count(pictures, "picture")));
      });
      fill(
        classes,
        ...rows,
        !rows.length && el("li", { className: "quiet" }, "Name a group to make the first class."),
      );
    },
    { into: classes },
  );
}

/**
 * Until there is a model, whose own views then do this: rename or merge a class, or take names back.
 * @param {string} label
 */
async function editClass(label) {
  /** @type {Named} */
  const { refs } = await get("project/named", { name: label });
  const grid = pictureGrid(refs.slice(-SHOWN), "Mark", () => {}, label);
  const rename = button("Rename or merge…", async () => {
    const renamed = await askText({
      title: "Rename the class",
      text: "If another class has the new name, the two merge.",
      label: "Name",
      value: label,
      confirm: "Rename",
      action: (text) => post("project/rename", { old: label, new: text }),
    });
    if (renamed) rename.closest("dialog")?.close();
  });
  await ask({
    title: label,
    text: "Click the pictures that do not show this class.",
    fields: [grid.node, rename],
    confirm: "Remove them from the class",
    action: () => post("project/withdraw", { refs: grid.among(true) }),
  });
}
