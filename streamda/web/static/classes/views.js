// The view of a source's classes.

import {
  addView,
  alphabetical,
  askText,
  badge,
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
  nameOf,
  operatorHint,
  search,
  setText,
  stylesheet,
  table,
} from "../shell/index.js";
import { addClass, mergeClass, renameClass, sourceMenu, splitClass } from "./editing.js";

/** @typedef {{name: string, labels: number, in_model: boolean, earlier_names: (string | number)[]}} Class */
/** @typedef {{sources: string[], source: string | null, role: string, classes: Class[]}} Listing */

stylesheet(new URL("classes.css", import.meta.url));

/** @param {import("../shell/page.js").Page} page */
function open(page) {
  /** @type {Listing} */
  let listing;
  const summary = el("span");
  const menu = el("span");
  const hint = el("div", { className: "quiet" });
  const rows = el("tbody");
  const filter = el("input", { type: "search", ariaLabel: "Find a class", oninput: showRows });
  filter.placeholder = "Find a class";
  const classes = table(["Class", ["Labels", "number"], ["Change", "number"]], rows);
  classes.classList.add("classes");
  const noMatch = empty("No class matches", "Check the spelling, or add the class.");
  const add = button("Add a class…", askForClass, { className: "primary" });
  page.root.append(heading("Classes", summary, menu, filter, add), hint, classes, noMatch);
  const refresh = page.watch(() => get("classes/listing", { source: page.params.source }), show);

  async function askForClass() {
    await askText({
      title: "Add a class",
      text: "Labels can have it at once. Cameras answer with it once a model has learned it.",
      label: "Name",
      value: noMatch.hidden ? "" : filter.value,
      confirm: "Add",
      action: (text) => addClass({ source: listing.source }, JSON.stringify(text)),
    });
    await refresh();
  }

  /** @param {Listing} loaded */
  function show(loaded) {
    listing = loaded;
    const labels = listing.classes.reduce((sum, each) => sum + each.labels, 0);
    const found = count(listing.classes.length, "class");
    setText(summary, `${found}, with ${count(labels, "label")} from the cameras`);
    fill(menu, sourceMenu("classes", listing));
    menu.hidden = !menu.firstChild;
    const train = el(
      "a",
      { href: linkTo("models", { source: listing.source }) },
      "train the next model",
    );
    const waits = listing.classes.some((each) => !each.in_model);
    fill(
      hint,
      waits &&
        el("span", {}, "To teach an added class, label a few of its pictures and ", train, ". "),
      operatorHint(listing.role),
    );
    hint.hidden = !hint.textContent;
    showRows();
  }

  function showRows() {
    const sorted = listing.classes.toSorted((a, b) => alphabetical(nameOf(a.name), nameOf(b.name)));
    const textOf = (/** @type {Class} */ x) => [nameOf(x.name), ...x.earlier_names].join(" ");
    const found = search(sorted, textOf, filter.value);
    list(rows, found, (each) => each.name, row);
    [classes.hidden, noMatch.hidden] = [!found.length, found.length > 0];
  }

  /**
   * A button for a change. Its row may be gone afterwards, and the focus then goes to the filter.
   * @param {string} text
   * @param {string} ariaLabel
   * @param {() => Promise<boolean>} change
   */
  function changing(text, ariaLabel, change) {
    async function run() {
      if (!(await change())) return;
      await refresh();
      if (document.activeElement === document.body) filter.focus();
    }
    return button(text, run, { ariaLabel, disabled: listing.role !== "operator" });
  }

  /** @param {Class} each */
  function row({ name: label, labels, in_model, earlier_names }) {
    const [owner, shown] = [{ source: listing.source }, nameOf(label)];
    const earlier = earlier_names
      .map(String)
      .map((old) => changing(old, `Split off ${old}`, () => splitClass(owner, old, label)));
    const title = el(
      "th",
      { scope: "row" },
      el("div", { className: "row" }, name(shown), !in_model && badge("not learned yet", "poor")),
      earlier.length > 0 && el("div", { className: "earlier quiet" }, "was", ...earlier),
    );
    const actions = el(
      "div",
      { className: "row" },
      changing("Rename…", `Rename ${shown}`, () => renameClass(owner, label)),
      changing("Merge…", `Merge ${shown}`, () => mergeClass(owner, label)),
    );
    const figure = el("td", { className: "number" }, labels.toLocaleString("en"));
    return el("tr", {}, title, figure, el("td", {}, actions));
  }
}

addView({ name: "classes", title: "Classes", nav: "main", order: 60, open });
