// Two people have answered one frame differently. The first label stands until the second decides.

import * as ui from "../shell/index.js";
import { timeOf } from "./figures.js";
import * as outbox from "./outbox.js";
import { pictureOf } from "./picture.js";

/** @import { GivenLabel } from "./server.js" */

const { el } = ui;

const clashes = () =>
  outbox.all().flatMap(({ clash, ...entry }) => (clash ? { ...entry, theirs: clash } : []));

/** @param {{stream: string, id: string, answer: string | null, theirs: GivenLabel}} clash */
function choiceOf({ stream, id, answer, theirs }) {
  const keep = ui.button(`Keep ${ui.nameOf(theirs.label)}`, () => {
    outbox.discard(stream, id);
    outbox.events.dispatchEvent(new Event("overruled"));
  });
  const replace = ui.button(answer ? `Change to ${ui.nameOf(answer)}` : "Withdraw it", () => {
    outbox.put(stream, id, answer, theirs.label);
    outbox.deliver();
  });
  const given = [
    `${theirs.key ? `The key ${theirs.key}` : "Someone"} labelled it `,
    el("b", {}, ui.name(ui.nameOf(theirs.label))),
    ...(theirs.time ? [" on ", timeOf(theirs.time)] : []),
    ".",
  ];
  const buttons = el("div", { className: "row" }, keep, replace);
  const text = el("div", { className: "stack" }, el("p", {}, ...given), buttons);
  return el("div", { className: "clash" }, pictureOf(stream, theirs.ref).node, text);
}

function decide() {
  const choices = el("div", { className: "stack" });
  const later = ui.button("Later", () => dialog.close());
  const title = "Two answers for one frame";
  const buttons = el("div", { className: "row buttons" }, later);
  const content = el("div", { className: "stack" }, el("h2", {}, title), choices, buttons);

  function show() {
    ui.list(choices, clashes(), ({ stream, id }) => JSON.stringify([stream, id]), choiceOf);
    if (!choices.children.length) dialog.close();
  }

  show();
  const dialog = ui.openDialog(title, "clashes", content);
  outbox.events.addEventListener("change", show);
  dialog.addEventListener("close", () => outbox.events.removeEventListener("change", show));
}

export function reportClashes() {
  const { length } = clashes();
  const text = `Someone else has answered ${ui.count(length, "frame")} differently.`;
  ui.notify("clashes", length ? text : null, ui.button("Decide", decide));
}
