// Deletes an operation, after asking.

import { jobUrl, request } from "./api.js";
import { ask } from "./dialog.js";
import { el } from "./dom.js";

export function deleteButton(job, onDeleted) {
  async function onclick() {
    const warning = [
      el("p.name", {}, el("bdi", {}, job.name)),
      el("p.muted", {}, "The recording, its report, corrections and exports are erased for good."),
    ];
    if (!(await ask("Delete this operation?", warning, { yes: "Delete" }, "danger"))) return;
    await request(jobUrl(job.id), { method: "DELETE" });
    await onDeleted();
  }
  const attributes = {
    onclick,
    "aria-label": `Delete ${job.name}`,
    "data-key": `delete-${job.id}`,
  };
  return el("button.quiet", attributes, "Delete");
}
