// The progress of a job, or how it ended.

import { ago, badge, button, el, fill, sentence, setText } from "../shell/index.js";

/**
 * @typedef {object} Job
 * @property {"idle" | "running" | "done" | "failed"} status
 * @property {string} name
 * @property {number} started
 * @property {string} step
 * @property {number} done
 * @property {number | null} total
 * @property {string[]} lines
 * @property {string | null} error
 */

/**
 * A panel that shows a job. It is updated in place, so that its button keeps the focus.
 * @param {Record<string, [string, string, string]>} titles by the job's name: what to say while it
 *   runs, once it is done, and if it has failed
 * @param {() => unknown} stop
 */
export function jobPanel(titles, stop) {
  const title = el("div", { className: "row", role: "status" });
  const step = el("p", { className: "quiet" });
  const bar = el("progress", { ariaLabel: "Progress" });
  const error = el("p", { className: "error", role: "alert" });
  const lines = el("div", { className: "quiet" });
  const stopButton = button("Stop", stop);
  const parts = [title, bar, step, error, lines, stopButton];
  const node = el("section", { className: "panel stack job", hidden: true }, ...parts);
  bar.style.width = "100%";
  let announced = "";

  /** @param {Job} job */
  function show(job) {
    const running = job.status === "running";
    const [during, after, failure] = titles[job.name] ?? ["Working", "Done", "The work failed"];
    const text = running ? during : job.status === "done" ? after : failure;
    if (announced !== text + job.started) {
      const state = job.status === "failed" ? badge("failed", "bad") : badge("done", "good");
      fill(title, el("h2", {}, text), !running && state);
      announced = text + job.started;
    }
    node.hidden = job.status === "idle";
    bar.hidden = stopButton.hidden = !running;
    if (job.total) Object.assign(bar, { max: job.total, value: job.done });
    else bar.removeAttribute("value");
    const counted = job.total ? `: ${job.done} of ${job.total}` : "…";
    const ended = job.started ? `Started ${ago(job.started)}.` : "";
    setText(step, running ? (job.step || "Starting") + counted : ended);
    setText(error, job.status === "failed" ? sentence(job.error ?? "") : "");
    fill(lines, ...job.lines.map((line) => el("p", {}, line)));
    lines.hidden = !job.lines.length;
  }

  return { node, show };
}
