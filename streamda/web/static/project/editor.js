// Drawing, moving and resizing a camera's regions, by mouse, by touch and by keyboard.

import { ask, askText, el, messageOf, notifyOnce, post } from "../shell/index.js";
import { caption, liveFrame, place, shape, stateOf, WHOLE_FRAME } from "./frame.js";

/** @import { Box, Camera } from "./frame.js" */

const STEP = 0.005; // of the frame, for one press of an arrow key
const LEAST_SIDE = 0.005;
const DRAG_PIXELS = 4; // A shorter way is a click.
/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @type {(box: Box, right: number, down: number) => Box} */
function moved([l, t, r, b], right, down) {
  const [x, y] = [clamp(right, -l, 1 - r), clamp(down, -t, 1 - b)];
  return [l + x, t + y, r + x, b + y];
}

/** @type {(box: Box, right: number, down: number) => Box} */
const resized = ([l, t, r, b], right, down) => [
  l,
  t,
  clamp(r + right, l + LEAST_SIDE, 1),
  clamp(b + down, t + LEAST_SIDE, 1),
];

/** @type {(corner: Box, right: number, down: number) => Box} */
function drawn([l, t], right, down) {
  const [x, y] = [clamp(l + right, 0, 1), clamp(t + down, 0, 1)];
  return [Math.min(l, x), Math.min(t, y), Math.max(l, x), Math.max(t, y)];
}

export class Editor {
  /** Rises whenever an edit begins or ends. An answer from across such a change is out of date. */
  version = 0;
  #unsaved = 0;
  #saving = Promise.resolve();
  /** @type {Map<string, {box: Box, node: HTMLElement}>} */
  #regions = new Map();
  #whole = el("div", { className: "region whole" });

  /**
   * @param {string} camera
   * @param {() => Promise<void>} refresh loads the camera again
   */
  constructor(camera, refresh) {
    this.camera = camera;
    this.refresh = refresh;
    this.stage = el("div", { className: "stage editor" }, liveFrame(camera, 700), this.#whole);
    this.stage.onpointerdown = (event) => this.#draw(event);
    place(this.#whole, WHOLE_FRAME);
  }

  /**
   * @param {Camera} camera
   * @param {number} version the editor's, when the camera was asked for
   */
  show(camera, version) {
    shape(this.stage, camera);
    this.stage.classList.toggle("stale", camera.report?.problem === "offline");
    if (version === this.version && !this.#unsaved) {
      for (const [region, { node }] of this.#regions) {
        if (camera.regions.some((each) => each.name === region)) continue;
        node.remove();
        this.#regions.delete(region);
      }
      for (const { name, box } of camera.regions) this.#set(name, box);
    }
    for (const [region, { node }] of this.#regions) caption(node, region, stateOf(camera, region));
    this.#whole.hidden = this.#regions.size > 0;
    caption(this.#whole, null, stateOf(camera, "frame"));
  }

  /** @param {Box} [box] */
  async add(box = [0.4, 0.4, 0.6, 0.6]) {
    let number = this.#regions.size + 1;
    while (this.#regions.has(`region ${number}`)) number++;
    const region = await askText({
      title: "Name the region",
      label: "Name",
      value: `region ${number}`,
      confirm: "Add the region",
      action: (region) => {
        if (this.#regions.has(region)) throw new Error("another region has that name");
        return this.#save({ region, box });
      },
    });
    if (region) this.#regions.get(region)?.node.focus();
  }

  /** @param {string} was */
  async rename(was) {
    const region = await askText({
      title: "Rename the region",
      label: "Name",
      value: was,
      confirm: "Rename",
      action: (region) => this.#save({ region, was, box: this.#regions.get(was)?.box }),
    });
    if (region) this.#regions.get(region)?.node.focus();
  }

  /** @param {string} region */
  remove(region) {
    return ask({
      title: `Remove the region “${region}”?`,
      text: "Its named pictures stay.",
      confirm: "Remove",
      danger: true,
      action: () => this.#save({ region }),
    });
  }

  /**
   * Saves one change after the earlier ones, and then shows what the file holds.
   * @param {{region: string, box?: Box, was?: string}} change
   */
  async #save(change) {
    const end = this.#beginEdit();
    const saved = this.#saving.then(() =>
      post(change.box ? "project/set_region" : "project/remove_region", {
        camera: this.camera,
        ...change,
      }),
    );
    this.#saving = saved.catch(() => {});
    await saved.finally(() => (end(), this.refresh()));
  }

  #beginEdit() {
    this.version++;
    this.#unsaved++;
    return () => (this.version++, this.#unsaved--);
  }

  /** @param {string} region */
  #saveBox(region) {
    const failed = (/** @type {unknown} */ error) => notifyOnce("region", messageOf(error));
    this.#save({ region, box: this.#regions.get(region)?.box }).catch(failed);
  }

  /**
   * @param {string} region
   * @param {Box} box
   */
  #set(region, box) {
    const node = this.#regions.get(region)?.node ?? this.stage.appendChild(this.#build(region));
    this.#regions.set(region, { box, node });
    place(node, box);
  }

  /** @param {string} region */
  #build(region) {
    const handle = el("span", { className: "handle" });
    const node = el("div", { className: "region", tabIndex: 0, role: "application" }, handle);
    const box = () => this.#regions.get(region)?.box ?? WHOLE_FRAME;
    /** @type {(() => void) | null} */
    let endKeys = null;
    node.ariaLabel = `${region}. Arrow keys move it, and with Shift resize it. Enter renames it.`;
    node.onpointerdown = async (event) => {
      event.stopPropagation();
      node.focus({ preventScroll: true });
      const [from, change] = [box(), event.target === handle ? resized : moved];
      const follow = (/** @type {number} */ x, /** @type {number} */ y) =>
        this.#set(region, change(from, x, y));
      if (await this.#drag(event, follow)) this.#saveBox(region);
      else this.#set(region, from);
    };
    node.onkeydown = (event) => {
      if (event.key === "Enter") this.rename(region);
      else if (event.key === "Delete" || event.key === "Backspace") this.remove(region);
      else if (Object.hasOwn(ARROWS, event.key)) {
        const [x, y] = ARROWS[event.key];
        endKeys ??= this.#beginEdit();
        this.#set(region, (event.shiftKey ? resized : moved)(box(), STEP * x, STEP * y));
      } else return;
      event.preventDefault();
    };
    node.onkeyup = node.onblur = () => {
      if (endKeys) this.#saveBox(region);
      endKeys?.();
      endKeys = null;
    };
    return node;
  }

  /** @param {PointerEvent} event */
  async #draw(event) {
    const frame = this.stage.getBoundingClientRect();
    const [x, y] = [
      (event.clientX - frame.x) / frame.width,
      (event.clientY - frame.y) / frame.height,
    ];
    const node = el("div", { className: "region" });
    /** @type {Box} */
    let box = [x, y, x, y];
    const isDrawn = await this.#drag(event, (right, down) => {
      place(this.stage.appendChild(node), (box = drawn([x, y, x, y], right, down)));
    });
    if (isDrawn && Math.min(box[2] - box[0], box[3] - box[1]) >= LEAST_SIDE) await this.add(box);
    node.remove();
  }

  /**
   * Follows a pointer until it is released, and tells whether that was a drag.
   * @param {PointerEvent} start
   * @param {(right: number, down: number) => void} follow takes the way so far, as shares of the frame
   * @returns {Promise<boolean>}
   */
  #drag(start, follow) {
    if (start.button !== 0 || !start.isPrimary) return Promise.resolve(false);
    const { stage } = this;
    const [frame, end] = [stage.getBoundingClientRect(), this.#beginEdit()];
    let hasMoved = false;
    stage.setPointerCapture(start.pointerId);
    stage.onpointermove = ({ clientX, clientY, isPrimary }) => {
      const [right, down] = [clientX - start.clientX, clientY - start.clientY];
      hasMoved ||= Math.hypot(right, down) > DRAG_PIXELS;
      if (hasMoved && isPrimary) follow(right / frame.width, down / frame.height);
    };
    return new Promise((resolve) => {
      stage.onpointerup = stage.onpointercancel = ({ type }) => {
        stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
        end();
        resolve(hasMoved && type === "pointerup");
      };
    });
  }
}
