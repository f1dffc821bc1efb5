// What stands above the cameras: what has gone wrong, and what to do next.

import { count, el, fill, linkTo, post, sentence, urlOf, withCode } from "../shell/index.js";

/** @import { Child, Page } from "../shell/index.js" */
/** @import { Overview } from "./frame.js" */
/** @import { Group } from "./group.js" */

const LOOK_MS = 10_000; // between two looks for pictures of a new class

/**
 * @param {"bad" | "poor" | "paused"} tone
 * @param {Child[]} children
 */
export const banner = (tone, ...children) =>
  el("div", { className: `banner ${tone}`, role: "status" }, ...children);

/** @param {Overview} overview */
export const troubles = ({ missing, troubles }) =>
  (missing ? [missing] : Object.entries(troubles).map(stopped)).map((text) =>
    banner("bad", el("p", {}, ...withCode(sentence(text)))),
  );

/** @param {[string, string]} trouble */
const stopped = ([part, cause]) => `the ${part} stopped, and will be started again: ${cause}`;

/**
 * A link that looks like the button to press next.
 * @param {string} text
 * @param {string} href
 */
export const nextStep = (text, href) => el("a", { href, className: "button primary" }, text);

/**
 * A banner that appears when cameras show something that no earlier picture is like.
 * @param {Page} page
 * @param {() => boolean} hasModel
 */
export function newClassBanner(page, hasModel) {
  const node = banner("paused");
  const { camera } = page.params;
  let timer = setTimeout(look, 1000);
  node.hidden = true;

  async function look() {
    /** @type {Group[]} */
    let groups = [];
    // The view itself reports a server or a daemon that does not answer.
    if (hasModel() && !document.hidden)
      groups = await post("project/ask", { camera }).catch(() => []);
    const refs = groups.filter((group) => group.is_new).flatMap((group) => group.refs);
    const text = `${count(refs.length, "picture")} unlike any so far. Is this a new class?`;
    node.hidden = !refs.length;
    if (refs.length && node.querySelector("p")?.textContent !== text) {
      const picture = el("img", { src: urlOf("project/picture", { ref: refs[0] }), alt: "" });
      fill(node, picture, el("p", {}, text), nextStep("Take a look", linkTo("naming", { camera })));
    }
    if (!page.signal.aborted) timer = setTimeout(look, LOOK_MS);
  }

  page.signal.addEventListener("abort", () => clearTimeout(timer));
  return node;
}
