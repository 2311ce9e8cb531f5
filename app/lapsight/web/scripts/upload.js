// Uploads one recording, with its progress, and lets the user try again if that fails.

import { ServiceError } from "./api.js";
import { el, fill } from "./dom.js";
import { percent } from "./format.js";

/** Resolves with the job, or null if the user gives up. */
export async function upload(parts, panel) {
  const row = el("div.card.upload");
  const name = el("bdi.name", {}, parts[0].name, parts.length > 1 && ` (${parts.length} parts)`);
  // Kept across tries, so that an upload whose answer was lost makes no second job.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  panel.append(row);
  try {
    for (;;) {
      try {
        return await send(parts, key, row, name);
      } catch (error) {
        if (!(await offerRetry(error, row, name))) return null;
      }
    }
  } finally {
    row.remove();
  }
}

// `fetch` reports no upload progress.
function send(parts, key, row, name) {
  const xhr = new XMLHttpRequest();
  const bar = el("progress", { value: 0, "aria-label": "Upload" });
  const status = el("span.muted", {}, "Uploading");
  fill(row, name, bar, status, el("button", { onclick: () => xhr.abort() }, "Cancel"));
  xhr.upload.onprogress = ({ loaded, total }) => {
    bar.value = loaded / total;
    status.textContent =
      loaded < total ? `Uploading, ${percent(bar.value)}` : "Checking the recording";
  };
  const warn = (event) => event.preventDefault();
  addEventListener("beforeunload", warn);
  xhr.onloadend = () => removeEventListener("beforeunload", warn);

  const body = new FormData();
  for (const part of parts) body.append("file", part);
  return new Promise((resolve, reject) => {
    const fail = () => reject(new ServiceError(xhr.status, xhr.response));
    xhr.onload = () => (xhr.status < 300 ? resolve(xhr.response) : fail());
    xhr.onerror = fail;
    xhr.onabort = () => resolve(null);
    xhr.open("POST", "v1/videos");
    xhr.responseType = "json";
    xhr.setRequestHeader("Idempotency-Key", key);
    xhr.send(body);
  });
}

function offerRetry(error, row, name) {
  const fileIsAtFault = [413, 415, 422].includes(error.status);
  return new Promise((resolve) => {
    fill(
      row,
      name,
      el("p.failure", { role: "alert" }, error.message),
      !fileIsAtFault && el("button", { onclick: () => resolve(true) }, "Try again"),
      el("button", { onclick: () => resolve(false) }, "Dismiss"),
    );
  });
}
