// Uploads recordings, shows their progress, and lets the user try again if one fails.

import { ServiceError } from "./api.js";
import { el, fill } from "./dom.js";
import { percent } from "./format.js";

/** Returns `upload(parts)`, which resolves with the job, or null if the user gives up. */
export function createUploader(panel) {
  // One at a time: a browser has six connections to a server, and the page needs some of them.
  let last = Promise.resolve();
  addEventListener("beforeunload", (event) => {
    if (panel.querySelector("progress")) event.preventDefault();
  });

  return async function upload(parts) {
    const row = el("div.card.upload");
    const name = el("bdi.name", {}, parts[0].name, parts.length > 1 && ` (${parts.length} parts)`);
    // Kept across tries, so that an upload whose answer was lost makes no second job.
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    panel.append(row);
    try {
      for (;;) {
        const sending = send(parts, key, last, row, name);
        last = Promise.allSettled([last, sending]);
        try {
          return await sending;
        } catch (error) {
          if (!(await offerRetry(error, row, name))) return null;
        }
      }
    } finally {
      row.remove();
    }
  };
}

// `fetch` reports no upload progress.
function send(parts, key, turn, row, name) {
  const xhr = new XMLHttpRequest();
  const bar = el("progress", { value: 0, "aria-label": "Upload" });
  const status = el("span.muted", {}, "Waiting");
  xhr.upload.onprogress = ({ loaded, total }) => {
    bar.value = loaded / total;
    status.textContent =
      loaded < total ? `Uploading, ${percent(bar.value)}` : "Checking the recording";
  };
  const body = new FormData();
  for (const part of parts) body.append("file", part);

  return new Promise((resolve, reject) => {
    const cancel = () => {
      xhr.abort();
      resolve(null);
    };
    const button = el("button", { onclick: cancel }, "Cancel");
    fill(row, name, bar, status, button);
    // Once the service has every byte, it makes the job whether or not anyone is listening.
    xhr.upload.onload = () => (button.disabled = true);
    const fail = () => reject(new ServiceError(xhr.status, xhr.response));
    xhr.onload = () => (xhr.status < 300 ? resolve(xhr.response) : fail());
    xhr.onerror = fail;
    xhr.open("POST", "v1/videos");
    xhr.responseType = "json";
    xhr.setRequestHeader("Idempotency-Key", key);
    turn.then(() => row.isConnected && xhr.send(body));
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
