// One picture's result. The service draws it, as browsers can't show TIFF or DICOM.

import { request } from "./api.js";
import { checkbox, el, fill, select } from "./dom.js";
import { words } from "./format.js";
import { probabilities, timings } from "./readout.js";

const LOCALIZERS = { trained: "Boxes from the box head", attention: "Boxes from the heat maps" };

export function analyzePicture(file, query = { heatmaps: "none" }, options = {}) {
  const body = new FormData();
  body.append("file", file, "picture");
  return request(`v1/frames/analyze?${new URLSearchParams(query)}`, {
    method: "POST",
    body,
    ...options,
  });
}

export async function pictureView({ root, model, intake, signal }) {
  const { file, result } = intake.picture;
  const query = { heatmaps: "grid", localizer: model.localizers[0] };
  const found = result.tools.filter((tool) => tool.present).map((tool) => words(tool.name));
  const summary = result.in_body
    ? [found.join(", ") || "No tool in view", result.phase && words(result.phase.name)]
    : ["This is not a view inside the body, so it has no tools and no phase."];
  const image = el("img", { alt: "The picture, with what was found drawn on it" });
  let latest;

  async function show(change) {
    const asked = (latest = { ...Object.assign(query, change) });
    const response = await analyzePicture(file, asked, {
      headers: { Accept: "image/jpeg" },
      signal,
    });
    const picture = await response.blob();
    if (asked !== latest) return;
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(picture);
  }

  const localizer = select(
    { "aria-label": "Boxes", onchange: (event) => show({ localizer: event.target.value }) },
    model.localizers.map((name) => [name, LOCALIZERS[name]]),
  );
  const controls = el(
    "div.controls",
    {},
    el("span.time", {}, `${result.width} × ${result.height}`),
    checkbox("Heat maps", true, (on) => show({ heatmaps: on ? "grid" : "none" })),
    localizer,
  );
  fill(
    root,
    el(
      "header.name",
      {},
      el("h1", {}, el("bdi", {}, file.name)),
      el("p.muted", {}, summary.filter(Boolean).join(" · ")),
    ),
    el(
      "div.viewer",
      {},
      el("section.card.player", {}, el("div.stage", {}, image), controls),
      el("section.card.readouts", {}, probabilities(model.colours, result), timings(result)),
    ),
  );
  signal.addEventListener("abort", () => URL.revokeObjectURL(image.src));
  await show();
}
