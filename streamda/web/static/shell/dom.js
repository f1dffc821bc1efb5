// Building and updating elements. A string only ever becomes a text node, never markup.

/** @typedef {Node | string | number | null | undefined | false} Child */

/** @param {Child[]} children */
const nodesOf = (children) =>
  children.flatMap((child) => {
    if (child === null || child === undefined || child === false) return [];
    return typeof child === "number" ? String(child) : child;
  });

/**
 * An element with these properties and children. Children that are null or false are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "dataset">> & {dataset?: DOMStringMap}} [props]
 * @param {Child[]} children
 */
export function el(tag, props = {}, ...children) {
  const { dataset, ...properties } = props;
  const node = document.createElement(tag);
  node.append(...nodesOf(children)); // first, because a <select> takes only a value that it has
  Object.assign(node, properties);
  Object.assign(node.dataset, dataset);
  return node;
}

/**
 * An SVG element with these attributes and children.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, String(value));
  node.append(...nodesOf(children));
  return node;
}

/**
 * A name that a user gave, isolated so that its writing direction cannot reorder its neighbours.
 * @param {string} text
 */
export const name = (text) => el("bdi", {}, text);

/**
 * A message of the server's, with the commands and options in it set as code.
 * @param {string} text
 */
export const withCode = (text) =>
  text
    .split(/`((?:streamda|watch|refit|--|\S*python)[^`]*)`/)
    .map((part, index) => (index % 2 ? el("code", {}, part) : part));

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Sets a node's text. Equal text is left alone, since a screen reader would announce it again.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @param {Element} node */
const controlsOf = (node) =>
  /** @type {HTMLElement[]} */ ([
    ...node.querySelectorAll("a[href], button, input, select, summary, [tabindex]"),
  ]);

/**
 * Runs a change of a node's content. If that removes the control that has the focus, the focus goes
 * to the control with the same text that is nearest to its place, or else to the one in its place.
 * @param {Element} node
 * @param {() => void} change
 */
function keepingFocus(node, change) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const place = node.contains(focused) ? controlsOf(node).indexOf(focused) : -1;
  change();
  if (place < 0 || document.activeElement === focused) return;
  const nearest = [...controlsOf(node).entries()]
    .sort(([a], [b]) => Math.abs(a - place) - Math.abs(b - place))
    .map(([, control]) => control);
  const twin = nearest.find((control) => control.textContent === focused.textContent);
  (focused.isConnected ? focused : (twin ?? nearest[0]))?.focus({ preventScroll: true });
}

/**
 * Replaces a node's children, and keeps the keyboard's place among them.
 * @param {Element} node
 * @param {Child[]} children
 */
export function fill(node, ...children) {
  keepingFocus(node, () => node.replaceChildren(...nodesOf(children)));
}

/** @type {WeakMap<Element, Map<string, {json: string, child: Element}>>} */
const listed = new WeakMap();

/**
 * Gives a node one child for each item. A child is built again only if its item's JSON has changed.
 * @template Item
 * @param {Element} node
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => Element} build
 */
export function list(node, items, keyOf, build) {
  const before = listed.get(node);
  const entries = new Map(
    items.map((item) => {
      const [json, old] = [JSON.stringify(item), before?.get(keyOf(item))];
      return [keyOf(item), old?.json === json ? old : { json, child: build(item) }];
    }),
  );
  listed.set(node, entries);
  const wanted = new Set([...entries.values()].map(({ child }) => child));
  keepingFocus(node, () => {
    for (const child of [...node.children]) if (!wanted.has(child)) child.remove();
    let next = node.firstElementChild;
    for (const child of wanted) {
      if (child === next) next = child.nextElementSibling;
      else node.insertBefore(child, next);
    }
  });
}

/** @type {Promise<unknown>[]} */
const stylesheets = [];

/**
 * Adds a stylesheet. The first view opens once it has loaded.
 * @param {URL} url
 */
export function stylesheet(url) {
  const link = el("link", { rel: "stylesheet", href: url.href });
  stylesheets.push(new Promise((resolve) => (link.onload = link.onerror = resolve)));
  document.head.append(link);
}

export const stylesheetsLoaded = () => Promise.all(stylesheets);
