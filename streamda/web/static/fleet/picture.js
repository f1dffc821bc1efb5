// A frame's picture, or its ref as text if there is none.

import { el, urlOf } from "../shell/index.js";
import { settings } from "./server.js";

const PIXELATED_BELOW = 48; // smoothing turns so few pixels into a blur

/**
 * @typedef {object} Picture
 * @property {HTMLElement} node fires "picture", which bubbles, once `state` is no longer "loading"
 * @property {"loading" | "shown" | "missing"} state
 */

/**
 * @param {string} stream
 * @param {string} ref
 * @returns {Picture}
 */
export function pictureOf(stream, ref, large = false) {
  const text = el("bdi", { className: "ref" }, ref);
  const node = el("div", { className: "picture", title: ref });
  /** @type {Picture} */
  const picture = { node, state: settings.pictures ? "loading" : "shown" };
  if (!settings.pictures) {
    node.append(text);
    return picture;
  }

  /** @param {Picture["state"]} state */
  function arrive(state) {
    picture.state = state;
    if (state === "missing") image.replaceWith(text);
    else image.classList.toggle("pixelated", image.naturalWidth < PIXELATED_BELOW);
    node.dispatchEvent(new Event("picture", { bubbles: true }));
  }

  const image = el("img", {
    alt: ref,
    loading: "lazy",
    src: urlOf("fleet/picture", { stream, ref, large: large || null }),
    onload: () => arrive("shown"),
    onerror: () => arrive("missing"),
  });
  node.append(image);
  return picture;
}

/**
 * Why a picture is missing, in the server's words, or null if it is there by now.
 * @param {string} stream
 * @param {string} ref
 */
export async function whyMissing(stream, ref) {
  const response = await fetch(urlOf("fleet/picture", { stream, ref })).catch(() => null);
  return response && !response.ok ? response.text() : null;
}
