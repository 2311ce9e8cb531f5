// Plays the service's blanked copy of a recording, with the results drawn in step.

import { ServiceError, jobUrl, untilReady } from "./api.js";
import { checkbox, el, fill, select, shape } from "./dom.js";
import { clock } from "./format.js";
import { createStage } from "./overlay.js";
import { Samples } from "./samples.js";

const SPEEDS = [0.5, 1, 2, 4, 8, 16];
const PLAY = "M7 4v16l13-8z";
const PAUSE = "M6 4h4v16H6zm8 0h4v16h-4z";
const FULL_SCREEN = "M3 3h7v2H5v5H3zm11 0h7v7h-2V5h-5zM3 14h2v5h5v2H3zm16 0h2v7h-7v-2h5z";

export function player({ colours, signal, job, corrections, playhead }) {
  const video = el("video", {
    playsinline: true,
    disableremoteplayback: true,
    onclick: togglePlay,
  });
  video.muted = true;
  const layers = { boxes: true, heatmaps: false };
  // Of the frame on screen. With few frames a second, it is well before the playhead's.
  let pictureTime = 0;
  const samples = new Samples(job, signal, draw);
  const stage = createStage(colours, video, draw);
  const time = el("span.time", { role: "timer" });
  const play = el("button.icon.primary", { onclick: togglePlay, disabled: true });
  const layer = (name, label) =>
    checkbox(label, layers[name], (on) => {
      layers[name] = on;
      draw();
    });
  const [boxes, heatmaps] = [layer("boxes", "Boxes"), layer("heatmaps", "Heat maps")];
  const onchange = (event) =>
    (video.playbackRate = video.defaultPlaybackRate = +event.target.value);
  const speed = select(
    { "aria-label": "Speed", onchange },
    SPEEDS.map((n) => [n, `${n}×`]),
    1,
  );
  const fullScreen = el(
    "button.icon.quiet",
    { onclick: toggleFullScreen, "aria-label": "Full screen", hidden: !document.fullscreenEnabled },
    shape("0 0 24 24", FULL_SCREEN),
  );
  const controls = el("div.controls", {}, play, time, boxes, heatmaps, speed, fullScreen);
  const element = el("section.card.player", { "aria-label": "Player" }, stage.element, controls);

  function draw() {
    if (signal.aborted) return;
    time.textContent = `${clock(playhead.time)} / ${clock(job.report.duration_s)}`;
    const frame = samples.at(pictureTime, layers.heatmaps);
    // While it seeks, the video still shows the old picture.
    const showing = video.readyState >= video.HAVE_CURRENT_DATA && !video.seeking;
    stage.draw(showing ? frame : null, corrections.segments[playhead.segmentIndex]?.name, layers);
  }

  function togglePlay() {
    if (!play.disabled) return video.paused ? video.play() : video.pause();
  }

  function toggleFullScreen() {
    return document.fullscreenElement ? document.exitFullscreen() : element.requestFullscreen();
  }

  function showPlayState() {
    play.ariaLabel = video.paused ? "Play" : "Pause";
    fill(play, shape("0 0 24 24", video.paused ? PLAY : PAUSE));
  }

  function onVideoFrame(_, { mediaTime }) {
    if (!video.seeking) pictureTime = mediaTime;
    if (video.paused || video.seeking) draw();
    else playhead.follow(mediaTime);
    video.requestVideoFrameCallback(onVideoFrame);
  }

  async function load() {
    const url = `${jobUrl(job.id)}/exports/playback.mp4`;
    try {
      await untilReady(url, signal, (value) =>
        stage.say(
          el("strong", {}, "Preparing the video"),
          el("progress", { value, "aria-label": "Preparing the video" }),
          "The timeline and report are ready below.",
        ),
      );
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      return stage.say(error.message);
    }
    video.src = url;
    video.currentTime = playhead.time;
  }

  video.addEventListener("loadeddata", () => {
    play.disabled = false;
    stage.say();
    draw();
  });
  video.addEventListener("error", () =>
    stage.say("The video can't be played. Reload the page, or try a browser that plays H.264."),
  );
  video.addEventListener("seeked", draw);
  video.addEventListener("play", showPlayState);
  video.addEventListener("pause", showPlayState);
  video.requestVideoFrameCallback(onVideoFrame);
  playhead.addEventListener("seek", () => {
    video.currentTime = pictureTime = playhead.time;
    draw();
  });
  playhead.addEventListener("move", draw);
  corrections.addEventListener("change", draw);
  signal.addEventListener("abort", () => {
    video.removeAttribute("src");
    video.load();
  });
  showPlayState();
  load();
  const actions = {
    togglePlay,
    toggleBoxes: () => boxes.control.click(),
    toggleHeatmaps: () => heatmaps.control.click(),
  };
  return { element, actions };
}
