// Asks what several files are. Guessing could join two patients, or shuffle one recording.

import { ask } from "./dialog.js";
import { el, fill } from "./dom.js";

/** Resolves with the recordings to upload, each a list of files in order. */
export async function arrangeParts(files) {
  const parts = files.toSorted((a, b) =>
    a.name.localeCompare(b.name, undefined, { numeric: true }),
  );
  const list = el("ol.parts");

  function mover(file, step, text) {
    const from = parts.indexOf(file);
    const onclick = () => {
      parts.splice(from + step, 0, ...parts.splice(from, 1));
      render();
    };
    const attributes = {
      onclick,
      disabled: !parts[from + step],
      "aria-label": `Move ${file.name} ${text.toLowerCase()}`,
      "data-key": `${files.indexOf(file)}${text}`,
    };
    return el("button.quiet", attributes, text);
  }

  const row = (file) =>
    el(
      "li",
      {},
      el("bdi.name", {}, file.name),
      mover(file, -1, "Earlier"),
      mover(file, 1, "Later"),
    );
  const render = () => fill(list, parts.map(row));

  const answer = await ask(
    `Are these ${files.length} files one recording?`,
    [el("p.muted", {}, "The parts of one recording are joined in this order."), render()],
    { separate: "Separate operations", joined: "One recording" },
  );
  if (answer === "joined") return [parts];
  return answer === "separate" ? parts.map((file) => [file]) : [];
}
