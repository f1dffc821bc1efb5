// The dialog that adds a camera.

import { ask, el, field, go, post } from "../shell/index.js";

export async function askForSource() {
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
  const chosen = () => name.value.trim();
  const isDone = await ask({
    title: "Add a camera",
    fields: [
      field("Name", name),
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
      }),
  });
  if (isDone) go("live", { camera: chosen() });
}

export async function addSimulatedCamera() {
  await post("project/add", { camera: "simulated", source: "simulated" });
  go("live", { camera: "simulated" });
}
