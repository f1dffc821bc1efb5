// Requests to the page's own server.

const STOPPED = "The page's server does not answer. Start streamda again, and open its link.";

/** A request that failed. `refused` means that the answer was no, and not that nothing answered. */
export class Failure extends Error {
  /** @param {string} message */
  constructor(message, refused = false) {
    super(message);
    this.refused = refused;
  }
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * A query string, without the values that are null or undefined.
 * @param {Query} query
 */
export function encodeQuery(query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
}

/**
 * The address of one of the server's routes, such as "fleet/picture".
 * @param {string} path
 * @param {Query} [query]
 */
export const urlOf = (path, query = {}) => `api/${path}?${encodeQuery(query)}`;

/**
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<any>}
 */
async function call(url, options) {
  let response, text;
  try {
    response = await fetch(url, { priority: "high", ...options });
    text = await response.text();
  } catch {
    throw new Failure(STOPPED);
  }
  if (!response.ok) throw new Failure(text, response.status === 422);
  return text ? JSON.parse(text) : null;
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export const get = (path, query) => call(urlOf(path, query));

/**
 * @param {string} path
 * @param {unknown} [body]
 */
export const post = (path, body = {}) =>
  call(urlOf(path), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
