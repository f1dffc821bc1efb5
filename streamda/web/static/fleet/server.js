// What the server says of itself, and the shapes of what it sends. web/fleet.py makes them.

import { get } from "../shell/index.js";

/** @import { Tone } from "../shell/index.js" */

/**
 * @typedef {object} Gain in shares, with its 90% interval
 * @property {number | null} gain
 * @property {number | null} gain_low
 * @property {number | null} gain_high
 * @property {number | null} audit_labels
 */

/**
 * @typedef {object} CameraRow a camera as the fleet lists it
 * @property {string} name
 * @property {string} state
 * @property {Tone} tone
 * @property {string} advice
 * @property {number | null} since
 * @property {number | null} health
 * @property {number | null} accuracy_low
 * @property {number | null} accuracy_high
 * @property {number | null} labels
 */

/**
 * @typedef {object} CameraDetails
 * @property {string} serving
 * @property {number} version
 * @property {string} reason
 * @property {boolean} frozen
 * @property {boolean} observe_only
 * @property {string} feed
 * @property {boolean | null} audit_loss
 * @property {string} source
 * @property {string} endpoint
 * @property {string} role of the key that the page uses
 * @property {string[]} moved the refs of the frames before and after a move
 * @property {string[]} classes
 * @property {Record<string, string>} renamed each earlier name of a class, with the present one
 * @property {string[]} warnings
 */

/** @typedef {CameraRow & Gain & CameraDetails} Camera */

/**
 * @typedef {object} GivenLabel
 * @property {string} id
 * @property {string} ref
 * @property {string} label
 * @property {number | null} time
 * @property {string | null} key
 * @property {boolean} in_use
 */

/**
 * @typedef {object} HistoryEvent
 * @property {number} time
 * @property {string} kind
 * @property {string} reason
 * @property {string | null} key
 */

/**
 * @typedef {object} Hour
 * @property {number} time
 * @property {number} rows
 * @property {Record<string, number>} answers
 * @property {number | null} changed
 * @property {number | null} health
 */

/** @type {{name: string, pictures: boolean, sheet_size: number}} */
export const settings = await get("fleet/settings");

/**
 * @param {string} stream
 * @returns {Promise<Camera>}
 */
export const getCamera = (stream) => get("fleet/camera", { stream });

/**
 * @param {string} stream
 * @returns {Promise<GivenLabel[]>}
 */
export const getLabels = (stream) => get("fleet/labels", { stream });
