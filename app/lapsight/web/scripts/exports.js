// A button for each export. Slow ones are made first; the browser then saves the file itself.

import { jobUrl, untilReady } from "./api.js";
import { card, el } from "./dom.js";
import { percent } from "./format.js";

const EXPORTS = {
  "overlay.mp4": "Video with boxes, heat maps and phase",
  "frames.csv": "Spreadsheet, a row for each frame",
  "chapters.vtt": "Phases as chapters for video players",
  "dataset.zip": "Frames and labels to train on",
  "phase.txt": "Phases in Cholec80's layout",
  "tool.txt": "Tools in Cholec80's layout",
  "coco.json": "Boxes in COCO format",
  "cvat.xml": "Boxes and phases to edit in CVAT",
  "mot.txt": "Tracks in MOT format",
};

export function exportsCard({ job, signal }) {
  function button([name, purpose]) {
    const note = el("small.muted", {}, purpose);
    const element = el("button.export", { onclick }, el("strong", {}, name), note);

    async function onclick() {
      if (element.ariaBusy) return;
      const href = `${jobUrl(job.id)}/exports/${name}`;
      element.ariaBusy = "true";
      try {
        await untilReady(
          href,
          signal,
          (done) => (note.textContent = `Being made, ${percent(done)}`),
        );
        el("a", { href, download: name }).click();
      } finally {
        element.ariaBusy = null;
        note.textContent = purpose;
      }
    }
    return element;
  }

  return el(
    "div.screen-only",
    {},
    card("Exports", el("div.exports", {}, Object.entries(EXPORTS).map(button))),
  );
}
