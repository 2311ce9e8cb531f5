// A video with a frame result drawn over it: heat maps, boxes and a caption.

import { channels, inkOn } from "./colours.js";
import { el, fill, swatch } from "./dom.js";
import { clamp, words } from "./format.js";

// As in the service's own pictures.
const FAINTEST_HEAT = 0.15;
const STRONGEST_TINT = 0.55;
const LABEL_HEIGHT = 20;

export function createStage(colours, video, onResize) {
  const canvas = el("canvas", { role: "img" });
  const caption = el("div.caption");
  const message = el("div.message");
  const element = el("div.stage", {}, video, canvas, caption, message);
  const grid = el("canvas");
  let shownCaption;
  new ResizeObserver(onResize).observe(canvas);

  function draw(frame, phase, { boxes = true, heatmaps = true } = {}) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    // Setting the size also clears it.
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    showCaption(phase, frame?.in_body === false);
    const drawn = frame && boxes ? frame.boxes : [];
    canvas.ariaLabel = `Boxes: ${drawn.map((box) => words(box.tool)).join(", ") || "none"}`;
    if (!frame) return;

    // The video is letterboxed in the stage, and the picture in the video if its size changed.
    const outer = fit(
      video.videoWidth || frame.width,
      video.videoHeight || frame.height,
      width,
      height,
    );
    const [across, down] = fit(frame.width, frame.height, ...outer);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate((width - across) / 2, (height - down) / 2);
    for (const heatmap of (heatmaps && frame.heatmaps) || []) {
      paintGrid(grid, heatmap.grid, colours.tools[heatmap.tool]);
      context.drawImage(grid, 0, 0, across, down);
    }
    for (const box of drawn) {
      const xyxy = box.xyxy.map((value) => (value * across) / frame.width);
      drawBox(context, xyxy, words(box.tool), colours.tools[box.tool], across);
    }
  }

  function showCaption(phase, outside) {
    const text = [phase && words(phase), outside && "Outside the body"].filter(Boolean).join(" · ");
    if (text !== shownCaption) fill(caption, phase && swatch(colours.phases[phase]), text || null);
    shownCaption = text;
  }

  return { element, draw, say: (...content) => fill(message, ...content) };
}

function fit(width, height, mostWidth, mostHeight) {
  const scale = Math.min(mostWidth / width, mostHeight / height);
  return [width * scale, height * scale];
}

function paintGrid(canvas, rows, colour) {
  const image = new ImageData(rows[0].length, rows.length);
  const rgb = channels(colour);
  rows.flat().forEach((value, cell) => {
    const heat = clamp((value - FAINTEST_HEAT) / (1 - FAINTEST_HEAT), 0, 1);
    image.data.set([...rgb, 255 * STRONGEST_TINT * heat], cell * 4);
  });
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function drawBox(context, [left, top, right, bottom], label, colour, pictureWidth) {
  // The dark rim keeps any colour visible on tissue and on glare.
  for (const [strokeStyle, lineWidth] of [
    ["#00000099", 4.5],
    [colour, 2.5],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round" });
    context.strokeRect(left, top, right - left, bottom - top);
  }
  Object.assign(context, { font: "600 13px system-ui, sans-serif", textBaseline: "middle" });
  const width = context.measureText(label).width + 12;
  const [x, y] = [clamp(left - 1, 0, pictureWidth - width), Math.max(0, top - LABEL_HEIGHT)];
  context.fillStyle = colour;
  context.fillRect(x, y, width, LABEL_HEIGHT);
  context.fillStyle = inkOn(colour);
  context.fillText(label, x + 6, y + LABEL_HEIGHT / 2 + 1);
}
