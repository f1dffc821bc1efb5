// The fleet, in the order in which the server gives it: worst first.

import { get } from "./api.js";
import { accuracyOf, byId, count, element, healthOf, setText, stateOf } from "./text.js";

const PAGE = 100;

const body = byId("cameras");

let cameras = [];
let limit = PAGE;

export async function refresh() {
  const fleet = await get("fleet");
  cameras = fleet.cameras;
  const states = Map.groupBy(cameras, (camera) => camera.state);
  const counts = [...states].map(([state, { length }]) => `${length} ${state}`);
  const summary = `${count(cameras.length, "camera")}: ${counts.join(", ")}`;
  setText(byId("fleet-summary"), cameras.length ? summary : "No camera has sent anything yet.");
  show();
  return fleet.warnings;
}

const links = () => [...body.querySelectorAll("a")];

function show() {
  const wanted = byId("search").value.trim().toLowerCase();
  const found = cameras.filter(
    ({ name, state }) => name.toLowerCase().includes(wanted) || state === wanted,
  );
  const focused = document.activeElement.href;
  body.replaceChildren(...found.slice(0, limit).map(rowOf));
  links().find((link) => link.href === focused)?.focus({ preventScroll: true });
  byId("more").hidden = found.length <= limit;
  setText(byId("more"), `Show more (${found.length - limit} left)`);
}

function rowOf(camera) {
  const { className, advice } = stateOf(camera);
  const link = element("a", { href: `#${new URLSearchParams({ camera: camera.name })}` });
  link.append(element("bdi", {}, camera.name));
  const state = element("span", { className }, camera.state);
  const bar = element("progress", { value: camera.health ?? 0, ariaHidden: true });
  const number = (text) => element("td", { className: "number wide" }, text);
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, link),
    element("td", {}, state, element("span", { className: "quiet advice" }, advice)),
    element("td", { className: "health" }, bar, healthOf(camera)),
    number(accuracyOf(camera)),
    number(camera.labels ?? "–"),
    number(camera.to_review ?? "–"),
  );
}

byId("search").oninput = show;
byId("more").onclick = () => {
  limit += PAGE;
  show();
};
addEventListener("keydown", (event) => {
  if (byId("fleet").hidden) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    (links()[links().indexOf(document.activeElement) + step] ?? byId("search")).focus();
  } else if (event.key === "Enter" && event.target === byId("search")) {
    links()[0]?.click();
  }
});
