// The first view: somewhere to drop files, and the past operations.

import { pause, persist, requestJson } from "./api.js";
import { card, el, fill, shape } from "./dom.js";
import { deleteButton } from "./erase.js";
import { moment } from "./format.js";
import { isUnfinished, statusText } from "./operation.js";

export async function homeView({ root, intake, signal }) {
  const list = el("div");
  fill(root, dropZone(intake), card("Operations", list));
  // The cursor of each page up to the one shown.
  const cursors = [null];
  let unfinished = false;

  async function refresh() {
    const cursor = cursors.at(-1);
    const url = `v1/videos?${new URLSearchParams({ limit: 25, ...(cursor && { cursor }) })}`;
    const page = await persist(() => requestJson(url, { signal }), signal);
    if (cursor !== cursors.at(-1)) return;
    unfinished = page.items.some(isUnfinished);
    const turn = (text, change) =>
      el("button", { "data-key": text, onclick: () => (change(), refresh()) }, text);
    fill(
      list,
      page.items.length
        ? el(
            "ul.operations",
            {},
            page.items.map((job) => row(job, refresh)),
          )
        : el("p.muted", {}, "Recordings that you add are listed here."),
      el(
        "div.actions",
        {},
        cursor && turn("Newer", () => cursors.pop()),
        page.next_cursor && turn("Older", () => cursors.push(page.next_cursor)),
      ),
    );
  }

  intake.addEventListener("uploaded", refresh, { signal });
  await refresh();
  for (;;) {
    await pause(2, signal);
    if (unfinished) await refresh();
  }
}

function dropZone(intake) {
  const input = el("input", { type: "file", multiple: true, hidden: true });
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) intake.take(files);
  });
  return el(
    "section.drop",
    {},
    shape("0 0 24 24", "M12 16V4m-5 5 5-5 5 5M4 15v5h16v-5"),
    el("h1", {}, "Drop a recording here"),
    el(
      "p.muted",
      {},
      "A video in any common format, the parts of a split recording, or one picture.",
    ),
    el("button.primary", { onclick: () => input.click() }, "Choose files"),
    input,
  );
}

function row(job, onDeleted) {
  return el(
    "li",
    {},
    el("a.name", { href: `#/operations/${job.id}`, "data-key": job.id }, el("bdi", {}, job.name)),
    el("time.muted", { datetime: job.created_at }, moment(job.created_at)),
    el(`span.status.${job.status}`, {}, statusText(job)),
    deleteButton(job, onDeleted),
  );
}
