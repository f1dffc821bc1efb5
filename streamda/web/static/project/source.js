// The dialog that adds a camera, or changes its address.

import { ask, el, field, go, post } from "../shell/index.js";

/** @param {string} [camera] the camera whose address changes; without it, one is added */
export async function askForSource(camera) {
  const plain = {
    autocomplete: /** @type {const} */ ("off"),
    autocapitalize: "off",
    spellcheck: false,
  };
  const name = el("input", { ...plain, name: "camera", required: true, placeholder: "gate" });
  const source = el("input", { ...plain, name: "source", required: true });
  const user = el("input", { ...plain, name: "user" });
  const password = el("input", { name: "password", type: "password", autocomplete: "off" });
  source.placeholder = "rtsp://192.168.1.20:554/stream";
  const chosen = () => camera ?? name.value.trim();
  const isDone = await ask({
    title: camera ? "Change the camera's address" : "Add a camera",
    fields: [
      !camera && field("Name", name),
      field("Address", source, "RTSP or HTTP, or the path of a video, a folder or a device."),
      field("User, if it needs one", user),
      field("Password", password, "It is saved in cameras.toml, and never shown again."),
    ],
    confirm: "Connect",
    action: () =>
      post("project/add", {
        camera: chosen(),
        source: source.value,
        user: user.value,
        password: password.value,
        replace: Boolean(camera),
      }),
  });
  if (isDone) go("live", { camera: chosen() });
}

export async function addSimulatedCamera() {
  await post("project/add", { camera: "simulated", source: "simulated", replace: true });
  go("live", { camera: "simulated" });
}
