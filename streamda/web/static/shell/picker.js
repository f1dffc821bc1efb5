// Choosing one class of many by typing a few of its letters.

import { openDialog } from "./dialogs.js";
import { el, name } from "./dom.js";
import { alphabetical, nameOf, search } from "./text.js";

/**
 * Asks for a class, and returns its JSON text, or null if the user cancels.
 * @param {object} choice
 * @param {string[]} choice.classes
 * @param {HTMLElement} [choice.picture] what is being named
 * @param {string} [choice.typed] the letters that were typed before the dialog opened
 * @param {boolean} [choice.canAdd] whether a new name is offered as a new class
 * @param {HTMLElement[]} [choice.controls] further buttons, below the list
 * @returns {Promise<string | null>}
 */
export function pickClass({ classes, picture, typed = "", canAdd = false, controls = [] }) {
  const sorted = classes.toSorted((a, b) => alphabetical(nameOf(a), nameOf(b)));
  const options = el("ul", { id: "class-options", role: "listbox", ariaLabel: "Classes" });
  const input = el("input", {
    role: "combobox",
    ariaLabel: "Class",
    ariaExpanded: "true",
    placeholder: canAdd ? "Type a class, or a new name" : "Type a class",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    autofocus: true,
    value: typed,
  });
  input.setAttribute("aria-controls", options.id);
  const cancel = el("button", { onclick: () => choose(null) }, "Cancel");
  const buttons = el("div", { className: "row buttons" }, ...controls, cancel);
  const dialog = openDialog("Choose the class", "picker", picture, input, options, buttons);
  /** @type {PromiseWithResolvers<string | null>} */
  const { promise, resolve } = Promise.withResolvers();
  /** @type {string[]} */
  let found = [];
  let active = 0;

  /** @param {string | null} label */
  function choose(label) {
    dialog.close();
    resolve(label);
  }

  function showMatches() {
    const text = input.value.trim().normalize();
    found = search(sorted, nameOf, input.value);
    const isNew = text && !sorted.some((label) => nameOf(label).normalize() === text);
    if (canAdd && isNew) found.push(JSON.stringify(text));
    options.replaceChildren(
      ...found.map((label, index) => {
        const props = { id: `class-${index}`, role: "option", onclick: () => choose(label) };
        if (classes.includes(label)) return el("li", props, name(nameOf(label)));
        return el("li", { ...props, className: "new" }, "Add the class “", name(text), "”");
      }),
    );
    activate(text ? 0 : -1); // Enter alone must not choose the first of all classes
  }

  /** @param {number} index */
  function activate(index) {
    active = Math.max(-1, Math.min(index, found.length - 1));
    [...options.children].forEach((option, i) => (option.ariaSelected = String(i === active)));
    input.setAttribute("aria-activedescendant", options.children[active]?.id ?? "");
    options.children[active]?.scrollIntoView({ block: "nearest" });
  }

  input.oninput = showMatches;
  input.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") activate(active + 1);
    else if (event.key === "ArrowUp") activate(active - 1);
    else if (event.key === "Enter" && active >= 0) choose(found[active]);
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  dialog.addEventListener("close", () => resolve(null));
  showMatches();
  return promise;
}
