// One operation: its progress while it is analysed, then its review.

import { jobUrl, pause, persist, requestJson } from "./api.js";
import { el, fill } from "./dom.js";
import { deleteButton } from "./erase.js";
import { moment, percent } from "./format.js";
import { review } from "./review.js";

export const isUnfinished = (job) => job.status === "queued" || job.status === "running";

export function statusText({ status, progress }) {
  const running = `Analysing, ${percent(progress)}`;
  return { queued: "Waiting its turn", running, succeeded: "Ready", failed: "Failed" }[status];
}

export async function operationView({ root, signal }, id) {
  const read = () => persist(() => requestJson(jobUrl(id), { signal }), signal);
  let job = await read();
  const print = el("button", { onclick: () => window.print(), hidden: true }, "Print report");
  const body = el("div.view");
  fill(root, heading(job, print), body);

  while (isUnfinished(job)) {
    fill(body, progress(job));
    await pause(1, signal);
    job = await read();
  }
  print.hidden = job.status === "failed";
  fill(body, job.status === "failed" ? failure(job) : review(job, signal));
}

function heading(job, print) {
  const details = `Added ${moment(job.created_at)} · Model ${job.model}`;
  return el(
    "header.heading",
    {},
    el("div.name", {}, el("h1", {}, el("bdi", {}, job.name)), el("p.muted", {}, details)),
    el(
      "div.actions",
      {},
      print,
      deleteButton(job, () => location.replace("#/")),
    ),
  );
}

function progress(job) {
  return el(
    "section.card.narrow",
    {},
    el("h2", {}, statusText(job)),
    el("progress", { value: job.progress, "aria-label": "Analysis" }),
    el(
      "p.muted",
      {},
      "You can close this page. The work goes on, and you will find it under Operations.",
    ),
  );
}

function failure(job) {
  return el(
    "section.card.narrow",
    {},
    el("h2", {}, "This recording could not be analysed"),
    el("p.failure", { role: "alert" }, job.error),
  );
}
