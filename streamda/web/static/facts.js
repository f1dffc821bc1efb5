// What is said of one camera: its state, and its figures before and after the operator's labels.

import { accuracyOf, byId, count, element, healthOf, percent, setText, stateOf } from "./text.js";

const FACTS = {
  Model: (camera) => `v${camera.version}`,
  Labels: (camera) => String(camera.labels ?? "–"),
  Health: healthOf,
  Accuracy: accuracyOf,
};

export function showFacts({ stream, before, camera, effect }) {
  const state = camera && stateOf(camera);
  setText(byId("camera-name"), stream);
  setText(byId("camera-state"), camera?.state ?? "");
  byId("camera-state").className = state?.className ?? "";
  setText(byId("camera-advice"), camera?.error ?? state?.advice ?? "");
  setText(byId("effect"), describe(effect, camera));
  setText(byId("reason"), camera ? `The ${camera.serving} model serves: ${camera.reason}.` : "");
  byId("facts").replaceChildren(...(camera ? figures(before, camera) : []));
}

function figures(before, camera) {
  return Object.entries(FACTS).flatMap(([heading, figure]) => {
    const [old, now] = [figure(before), figure(camera)];
    const value = element("dd", {}, element("b", {}, now));
    if (old !== now && old !== "–") value.prepend(element("span", {}, `${old} → `));
    return [element("dt", {}, heading), value];
  });
}

function describe(effect, camera) {
  if (!effect) return "Nothing yet. Each answer goes to the daemon at once.";
  if (camera?.frozen) return "The camera is frozen, and keeps them for later.";
  if (!effect.changed) return "Saved. No stored frame has changed its class so far.";
  const share = effect.changed < 0.01 ? "under 1%" : percent(effect.changed);
  return `Latest change: ${count(effect.accepted, "answer")} gave ${share} of its stored frames another class.`;
}
