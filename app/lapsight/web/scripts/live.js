// A camera's picture with the live tools and phase. Nothing is recorded.

import { CAMERA_ADVICE, openCamera, streamVideo } from "./camera.js";
import { checkbox, el, fill } from "./dom.js";
import { clearNotice, showNotice } from "./notice.js";
import { createStage } from "./overlay.js";
import { probabilities } from "./readout.js";

const INSECURE =
  "Browsers open a camera only on https or localhost. Ask whoever runs Lapsight to set up TLS.";

export function liveView({ root, model, signal }) {
  const video = el("video", { autoplay: true, playsinline: true });
  const layers = { heatmaps: false };
  let [result, socket, answeredAt] = [null, null, []];
  const draw = () => stage.draw(result, result?.phase?.name, layers);
  const stage = createStage(model.colours, video, draw);
  const toggle = el("button.primary", { onclick: () => (socket ? stop() : start()) });
  const cameras = el("select", { "aria-label": "Camera", hidden: true, onchange: restart });
  const rate = el("span.time");
  const readout = el("section.card.readouts", { "aria-label": "Result" });

  async function start() {
    if (!navigator.mediaDevices) return showNotice(INSECURE);
    clearNotice();
    toggle.disabled = true;
    try {
      video.srcObject = await openCamera(cameras.value);
    } catch (error) {
      fill(cameras).hidden = true;
      return showNotice(CAMERA_ADVICE[error.name] ?? CAMERA_ADVICE.NotFoundError);
    } finally {
      toggle.disabled = false;
    }
    // The user may have left while the browser asked for permission.
    if (signal.aborted) return stop();
    const [track] = video.srcObject.getVideoTracks();
    track.onended = () => fail("The camera was unplugged. Plug it in, then start again.");
    const mine = (socket = streamVideo(video, {
      onResult: (...answer) => socket === mine && show(...answer),
      onEnd: (message) => socket === mine && fail(message),
    }));
    toggle.textContent = "Stop";
    stage.say();
    await listCameras(track.getSettings().deviceId);
  }

  // Browsers name their cameras only once one has been allowed.
  async function listCameras(chosen) {
    const devices = (await navigator.mediaDevices.enumerateDevices()).filter(
      (d) => d.kind === "videoinput",
    );
    const option = ({ deviceId, label }) =>
      el("option", { value: deviceId, selected: deviceId === chosen }, label);
    fill(cameras, devices.map(option)).hidden = devices.length < 2;
  }

  function show(answer, delayMs) {
    const now = performance.now();
    result = answer;
    answeredAt = [...answeredAt.filter((time) => now - time < 1000), now];
    rate.textContent = `${answeredAt.length} frames/s · ${Math.round(delayMs)} ms behind`;
    fill(readout, probabilities(model.colours, result));
    draw();
  }

  function stop() {
    socket?.close();
    for (const track of video.srcObject?.getTracks() ?? []) track.stop();
    socket = result = video.srcObject = null;
    toggle.textContent = "Start camera";
    rate.textContent = "";
    stage.say("Connect the scope's capture card or a camera, then start.");
    const tools = model.tools.map((name) => ({ name, probability: 0 }));
    fill(readout, probabilities(model.colours, { tools }));
    draw();
  }

  function fail(message) {
    stop();
    showNotice(message);
  }

  async function restart() {
    stop();
    await start();
  }

  const heatmaps = checkbox("Heat maps", false, (on) => (layers.heatmaps = on));
  const controls = el("div.controls", {}, toggle, rate, heatmaps, cameras);
  fill(
    root,
    el(
      "header",
      {},
      el("h1", {}, "Live camera"),
      el("p.muted", {}, "Frames are analysed and not stored."),
    ),
    el("div.viewer", {}, el("section.card.player", {}, stage.element, controls), readout),
  );
  signal.addEventListener("abort", stop);
  stop();
}
